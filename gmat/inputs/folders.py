"""Image files with names: in a folder, a zip or a form. Their folders may be their labels."""

import itertools
import os
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

from gmat.errors import InputError
from gmat.inputs import archives, transcript
from gmat.inputs.formats import IMAGE_FORMATS, content_type_of
from gmat.inputs.labels import show, show_all, to_ids, to_labels
from gmat.inputs.meta import to_meta
from gmat.inputs.options import CHUNK_BYTES, CHUNK_FILES, MAX_IMAGE_BYTES, PHOTO_SIDE, ReadOptions
from gmat.inputs.photos import decoded_size
from gmat.inputs.samples import Meta, Samples
from gmat.inputs.spec import TimeAndMeta

Entry = tuple[str, Callable[[], bytes] | None]  # a path, and how to load it if it is a file

_UTF8_FLAG = 0x800


def read_image(file: IO[bytes], options: ReadOptions) -> Iterator[Samples]:
    return read_named(["image"], [file.read(MAX_IMAGE_BYTES + 1)], options)


def read_zip(file: IO[bytes], options: ReadOptions) -> Iterator[Samples]:
    with archives.opened(file, options, "The zip") as archive:

        def load(member: zipfile.ZipInfo) -> bytes:
            with archive.open(member) as opened:
                return opened.read(MAX_IMAGE_BYTES + 1)

        members = [member for member in archive.infolist() if not member.is_dir()]
        yield from _read_tree([(_name(member), partial(load, member)) for member in members], options)


def _name(member: zipfile.ZipInfo) -> str:
    """macOS writes names in decomposed UTF-8, without the flag that tells `zipfile` they aren't cp437."""
    if member.flag_bits & _UTF8_FLAG:
        return member.filename
    try:
        return unicodedata.normalize("NFC", member.filename.encode("cp437").decode())
    except UnicodeError:
        return member.filename


def read_folder(folder: Path, options: ReadOptions) -> Iterator[Samples]:
    entries = [
        (path.relative_to(folder).as_posix(), path.read_bytes if path.is_file() else None)
        for path in files_in(folder, options)
    ]
    return _read_tree(entries, options)


def files_in(folder: Path, options: ReadOptions) -> list[Path]:
    """All that lies below it, through links too, but for litter. A folder that can't be read is listed."""
    found: list[Path] = []
    visits = itertools.count()

    def visit(place: Path, above: frozenset[Path]) -> None:
        options.check_rows(max(next(visits), len(found)))  # links can multiply folders
        for path in sorted(place.iterdir()):
            if is_litter(path.name):
                continue
            if not (path.is_dir() and os.access(path, os.R_OK | os.X_OK)):
                found.append(path)
            elif path.resolve() not in above:
                visit(path, above | {path.resolve()})

    visit(folder, frozenset({folder.resolve(), *folder.resolve().parents}))
    return found


def _read_tree(entries: list[Entry], options: ReadOptions) -> Iterator[Samples]:
    files, others = [], []
    for name, load in entries:
        if is_litter(name):
            continue
        if load and content_type_of(name).startswith("image/"):
            files.append((name, load))
        else:
            others.append(name)
    if not files:
        raise InputError(
            f"Expected {IMAGE_FORMATS} files, found {show_all(others) or 'nothing'}.", code="empty"
        )
    notes = (
        (f"These were left out, as they aren't {IMAGE_FORMATS} files: {show_all(others)}.",) if others else ()
    )
    for samples in read_named([name for name, _ in files], (load() for _, load in files), options):
        yield replace(samples, notes=(*samples.notes, *notes))


def is_litter(name: str) -> bool:
    """What macOS and Windows leave in folders and archives."""
    return any(
        part in ("__MACOSX", "Thumbs.db", "desktop.ini") or (part.startswith(".") and part != "..")
        for part in _path(name).parts
    )


def _path(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def _labels(parents: list[PurePosixPath], column: str | None) -> tuple[list[str | None] | None, list[str]]:
    """Each image's label, and notes on how they were chosen."""
    folders = set(parents)
    if column == "folder":
        # A folder that holds the others is a wrapper, and its own files have no label.
        wrappers = {above for folder in folders for above in folder.parents}
        return to_labels(
            [None if parent in wrappers else parent.name for parent in parents], len(parents)
        ), []
    if column or len(folders) == 1:
        hint = f"To make the one folder, {show(parents[0].name)}, the label, give label_column=folder."
        return None, [hint] if parents[0].name and not column else []
    classes = _classes(folders)
    notes = ["The folders' names were taken for labels. If they aren't, give label_column=none."]
    counts = Counter(folder.name for folder in set(classes.values()))
    if merged := sorted({str(folder) for folder in classes.values() if counts[folder.name] > 1}):
        notes.append(f"Folders of one name share a label: {show_all(merged)}.")
    labels = [classes[parent].name if parent in classes else None for parent in parents]
    return to_labels(labels, len(parents)), notes


def _classes(folders: set[PurePosixPath]) -> dict[PurePosixPath, PurePosixPath]:
    """For each folder of images, the one that names their class. The one that holds all others has none."""
    levels = zip(*(folder.parts for folder in folders), strict=False)
    depth = len(list(itertools.takewhile(lambda names: len(set(names)) == 1, levels)))  # shared by all
    inner = {folder for folder in folders if len(folder.parts) > depth}
    # What lies below a folder of images belongs to it.
    classes = {f: next((above for above in reversed(f.parents) if above in inner), f) for f in inner}
    # A name that every class has, as in cat/images and dog/images, tells nothing apart.
    while len({c.name for c in classes.values()}) == 1 and all(
        len(c.parts) > depth + 1 for c in classes.values()
    ):
        classes = {folder: named.parent for folder, named in classes.items()}
    return classes


def _meta(name: str, columns: Sequence[str]) -> Meta:
    cells = {"filename": name, "folder": _path(name).parent.name}
    return to_meta({column: cells[column] for column in columns if cells[column]})


def read_named(names: Sequence[str], files: Iterable[bytes], options: ReadOptions) -> Iterator[Samples]:
    """Files have two columns of a sort: `folder`, which is the label if there are several, and `filename`."""
    options.check_rows(len(names))
    if (
        options.text_column
        or options.time_column
        or not {"filename", "folder"}.issuperset(options.meta_columns or ())
        or options.label_column not in (None, "folder", "none")
        or options.id_column not in (None, "filename")
    ):
        raise InputError(
            "Images have no columns but these: label_column=folder (or none), id_column=filename, and "
            "meta_columns=filename or folder. Give their times beside them, as `times`."
        )
    labels, notes = _labels([_path(name).parent for name in names], options.label_column)
    ids = to_ids(names, len(names)) if options.id_column else None
    kept = options.meta_columns
    chunk: list[bytes] = []
    held = expanded = 0
    for count, (name, data) in enumerate(zip(names, files, strict=True), 1):
        try:
            size = decoded_size(data, f"File {show(name)}")
        except InputError as error:
            size, data = 0, transcript.damaged(options, error)
        expanded += size
        options.check_expanded(expanded, "This set of images")
        chunk.append(data)
        held += max(len(data), min(size, 3 * PHOTO_SIDE**2))
        if held > CHUNK_BYTES or len(chunk) == CHUNK_FILES or count == len(names):
            rows = slice(count - len(chunk), count)
            transcript.record(options, {"filename": names[rows]})
            yield Samples(
                kind="image",
                data=chunk,
                labels=labels and labels[rows],
                ids=ids and ids[rows],
                meta=[_meta(name, kept) for name in names[rows]] if kept else None,
                time_and_meta=TimeAndMeta.of(options),
                notes=tuple(notes),
                start=rows.start,
            )
            chunk, held = [], 0
