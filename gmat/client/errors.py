"""What the client raises, besides the library's errors about samples."""

from typing import TYPE_CHECKING

from gmat.errors import GmatError

if TYPE_CHECKING:
    from gmat.client.replies import Job


class ApiError(GmatError):
    """The service refused a request. `code` and the message are the service's own."""

    def __init__(self, message: str, *, status: int, code: str) -> None:
        super().__init__(message, code=code)
        self.status = status


class UnreachableError(GmatError, ConnectionError):
    """The service did not answer, after the retries that were safe to make."""

    code = "unreachable"


class JobError(GmatError):
    """A job that failed, was cancelled, or outlasted the time given to wait for it."""

    code = "job_failed"

    def __init__(self, message: str, *, job: "Job") -> None:
        super().__init__(message)
        self.job = job
