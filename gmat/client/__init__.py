"""A typed client for the service. It imports without torch."""

from gmat.client.client import Client
from gmat.client.errors import ApiError, JobError, UnreachableError
from gmat.client.parts import FileOptions

__all__ = ["ApiError", "Client", "FileOptions", "JobError", "UnreachableError"]
