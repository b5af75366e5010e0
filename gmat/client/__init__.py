"""A typed client for the service. It imports without torch."""

from gmat.client.client import Client
from gmat.client.errors import ApiError, JobError, UnreachableError

__all__ = ["ApiError", "Client", "JobError", "UnreachableError"]
