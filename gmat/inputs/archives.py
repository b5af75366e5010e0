"""Opening a zip, which npz files and workbooks also are, within the limits."""

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from gmat.errors import InputError
from gmat.inputs.options import ReadOptions

_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError, OverflowError)


@contextmanager
def opened(file: IO[bytes], options: ReadOptions, what: str) -> Iterator[zipfile.ZipFile]:
    """The declared sizes can be trusted: `zipfile` never inflates a member past its own."""
    try:
        with zipfile.ZipFile(file) as archive:
            members = archive.infolist()
            options.check_expanded(sum(member.file_size for member in members), what)
            if any(member.flag_bits & 1 for member in members):
                raise InputError(f"{what} is encrypted. Save it without a password.", code="bad_file")
            # The other methods inflate without a bound on each step.
            if any(
                member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members
            ):
                raise InputError(
                    f"{what} uses an unusual compression. Save it as a plain zip.", code="bad_file"
                )
            yield archive
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(
            f"{what} is damaged, or is in another format. Save it again.", code="bad_file"
        ) from error
