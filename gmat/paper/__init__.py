"""The `paper` recipe: King and Mortazavi's "Growing Representation Learning", repaired to work."""

from gmat.paper.runs import grow, train, update

__all__ = ["grow", "train", "update"]
