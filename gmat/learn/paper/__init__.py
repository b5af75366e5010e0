"""The `paper` recipe: King and Mortazavi's "Growing Representation Learning", repaired to work."""

from gmat.learn.paper.editing import split
from gmat.learn.paper.fitting import fit

__all__ = ["fit", "split"]
