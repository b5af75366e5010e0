"""The service's own errors. `gmat_app.errors` turns them, and the library's, into replies."""

from gmat.errors import GmatError, InputError


class UnauthorizedError(GmatError):
    """No key, or one that is not known."""

    code = "unauthorized"


class ForbiddenError(GmatError):
    """A key whose scope is too small."""

    code = "forbidden"


class NotFoundError(GmatError):
    """Something that never existed here."""

    code = "not_found"


class StalledError(GmatError):
    """A body that stopped arriving."""

    code = "stalled"


class ConflictError(GmatError):
    """A request that the present state doesn't allow."""

    code = "conflict"


class GoneError(GmatError):
    """Something that was erased or pruned."""

    code = "gone"


class BusyError(GmatError):
    """More work than the service takes at once."""

    code = "busy"


class UnavailableError(GmatError):
    """A part of the service that is out of reach for now."""

    code = "unavailable"


class CorruptVersionError(GmatError):
    """A stored version whose bytes are not the ones that were written."""

    code = "corrupt_version"


class StorageFullError(GmatError):
    """No room left for the database or for an upload."""

    code = "storage_full"


class TableError(InputError):
    """A fault in a model's first table, which another type for one of its `columns` may mend."""

    def __init__(self, cause: InputError, columns: list[str]) -> None:
        super().__init__(str(cause), code=cause.code)
        self.columns = columns
