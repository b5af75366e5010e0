"""Which files some paths stand for, and reading each on this machine."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from gmat.errors import InputError
from gmat.inputs import InputSpec, ReadOptions, Samples, column_key, content_type_of, read_path
from gmat.inputs.labels import show_all
from gmat.inputs.options import MAX_IMAGE_BYTES
from gmat.inputs.sifting import Sieve
from gmat.inputs.time_and_meta import for_images
from gmat.inputs.transcript import Transcript

_UNKNOWN = content_type_of("")


@dataclass(frozen=True, slots=True)
class File:
    """What is read in one go: a file, a folder of images, or image files that were named in a row."""

    name: str
    paths: tuple[Path, ...]
    notes: tuple[str, ...] = ()

    @property
    def whole(self) -> Path | None:
        """The one file that it is, if it is one."""
        return self.paths[0] if len(self.paths) == 1 and self.paths[0].is_file() else None

    @property
    def is_loose_images(self) -> bool:
        return _is_image(self.paths[0])

    @property
    def is_images(self) -> bool:
        return not self.whole or self.is_loose_images or content_type_of(self.whole) == "application/zip"

    @property
    def may_be_empty(self) -> bool:
        """A header alone is a day without rows. No bytes at all are more often an export that failed."""
        return not self.is_images and self.paths[0].stat().st_size > 0

    def read(self, options: ReadOptions, spec: InputSpec | None) -> Iterator[Samples]:
        if not self.whole:  # unlike an archive, these are no larger than they look
            options = replace(options, max_bytes=sys.maxsize)
        if not self.is_loose_images:
            return read_path(self.paths[0], options, spec)
        from gmat.inputs.folders import read_named

        names = [path.as_posix() for path in self.paths] if len(self.paths) > 1 else [self.paths[0].name]
        return read_named(names, map(_image_bytes, self.paths), for_images(options, spec))


class Files:
    """Several files and folders, read in order. `names` says what to call a path in place of itself.

    A folder with images anywhere in it is a set of images. Any other stands for the files directly in it.
    """

    def __init__(self, *paths: str | os.PathLike[str], names: Mapping[Path, str] | None = None) -> None:
        if not paths:
            raise InputError("There are no files to read. Name at least one.", code="no_file")
        if absent := [path for path in paths if not os.path.exists(path)]:
            raise InputError(f"There is no file {str(absent[0])[:200]!r}.", code="no_file")
        self.each: list[File] = []
        self.folders: list[Path] = []  # of tables
        for are_images, group in groupby(map(Path, paths), _is_image):
            run = tuple(group)
            if are_images and len(run) > 1:
                self.each.append(File(f"{run[0]} and {len(run) - 1:,} more", run))
                continue
            for path in run:
                tables = _tables_in(path) if path.is_dir() else []
                self.folders += [path] * bool(tables)
                self.each += tables or [File((names or {}).get(path, str(path)), (path,))]
        self.are_many = len(self.each) > 1 or bool(self.folders)  # today's folder may have only one

    def require_columns(self, names: Iterable[str], options: ReadOptions, spec: InputSpec | None) -> None:
        """Raise unless each is a column of at least one file. It reads only as far as it must."""
        absent = {column_key(name): name for name in names}
        seen: dict[str, None] = {}
        found = (each for file in self.each for each in Sieve(options, spec).column_names(file.read))
        while absent and (name := next(found, None)) is not None:
            absent.pop(column_key(name), None)
            seen[name] = None
        if absent:
            others = f"The columns are: {show_all(list(seen))}." if seen else "These samples have no columns."
            message = f"There is no column {show_all(list(absent.values()))}. {others}"
            raise InputError(message, code="missing_column")


def _is_image(path: Path) -> bool:
    return content_type_of(path).startswith("image/") and not path.is_dir()


def _image_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(MAX_IMAGE_BYTES + 1)


def _tables_in(folder: Path) -> list[File]:
    """By name. None if it is a folder of images."""
    from gmat.inputs.folders import is_litter

    # Excel keeps a file named ~$book.xlsx beside a workbook that is open.
    entries = [
        path for path in sorted(folder.iterdir()) if not is_litter(path.name) and path.name[:2] != "~$"
    ]
    known = [path for path in entries if path.is_file() and content_type_of(path) != _UNKNOWN]
    if not known or _holds_images(folder):
        return []
    # Beside other tables, a .txt file is more often a README.
    tables = [path for path in known if path.suffix.lower() != ".txt"] or known
    others = [path.name for path in sorted(set(entries) - set(tables))]
    notes = (f"These were left out of {folder}: {show_all(others)}.",) if others else ()
    return [File(str(path), (path,), notes if path == tables[0] else ()) for path in tables]


def _holds_images(folder: Path) -> bool:
    """As the reader of images finds them."""
    try:
        next(read_path(folder, ReadOptions(max_bytes=sys.maxsize, transcript=Transcript())))
    except InputError as error:
        return error.code != "empty"
    return True
