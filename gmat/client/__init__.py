"""A typed client for the service. It imports without torch.

Only `__all__` is public. The names imported `as` themselves are for the command line.
"""

from gmat.client.client import Client
from gmat.client.errors import ApiError, JobError, UnreachableError
from gmat.client.files import Files
from gmat.client.overlays import overlay
from gmat.client.past import Past as Past
from gmat.client.scoring import Feed
from gmat.client.scoring import Part as Part
from gmat.client.scoring import parts_of as parts_of
from gmat.client.sources import FileOptions
from gmat.inputs.sifted import BadRow
from gmat.records import to_frame

__all__ = [
    "ApiError",
    "BadRow",
    "Client",
    "Feed",
    "FileOptions",
    "Files",
    "JobError",
    "UnreachableError",
    "overlay",
    "to_frame",
]
