"""Which format a body or a file is in."""

import re
import zipfile
from email.message import Message
from pathlib import PurePath
from typing import IO

from gmat.errors import UnknownFormatError
from gmat.inputs.labels import show

XLSX = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
IMAGE_FORMATS = "PNG, JPEG, BMP, TIFF or WebP"

# Each format's content types, the usual one first, and its suffixes.
_FORMATS = {
    "json": (["application/json"], [".json"]),
    "npy": (["application/x-npy"], [".npy"]),
    "npz": (["application/x-npz"], [".npz"]),
    "csv": (["text/csv", "application/csv"], [".csv", ".dat"]),
    "tsv": (["text/tab-separated-values", "text/tsv"], [".tsv", ".tab"]),
    "jsonl": (
        ["application/x-ndjson", "application/jsonl", "application/x-jsonlines", "application/jsonlines"],
        [".jsonl", ".ndjson"],
    ),
    "lines": (["text/x-lines"], [".txt"]),
    "parquet": (
        ["application/vnd.apache.parquet", "application/x-parquet", "application/parquet"],
        [".parquet"],
    ),
    "xlsx": ([XLSX], [".xlsx", ".xlsm"]),
    "zip": (["application/zip", "application/x-zip-compressed"], [".zip"]),
    "png": (["image/png"], [".png"]),
    "jpeg": (["image/jpeg", "image/jpg"], [".jpg", ".jpeg"]),
    "bmp": (["image/bmp", "image/x-ms-bmp"], [".bmp"]),
    "tiff": (["image/tiff"], [".tif", ".tiff"]),
    "webp": (["image/webp"], [".webp"]),
    "multipart": (["multipart/form-data"], []),
}
CONTENT_TYPES = tuple(types[0] for types, _ in _FORMATS.values())
_BY_TYPE = {media: name for name, (types, _) in _FORMATS.items() for media in types}
_BY_SUFFIX = {suffix: types[0] for types, suffixes in _FORMATS.values() for suffix in suffixes}

# What clients send when they don't know, curl's default among them.
_VAGUE = ("", "application/octet-stream", "application/x-www-form-urlencoded")
# HTTP libraries declare the first three whatever a file holds, and the last doesn't give the byte order.
_USUAL_CHARSETS = ("utf-8", "us-ascii", "iso-8859-1", "utf-16")
_MAGIC = {
    "npy": rb"\x93NUMPY",
    "parquet": rb"PAR1",
    "json": rb"\{",
    "png": rb"\x89PNG",
    "jpeg": rb"\xff\xd8\xff",
    "bmp": rb"BM.{13}\x00{3}",
    "tiff": rb"II[*+]\x00|MM\x00[*+]",
    "webp": rb"RIFF.{4}WEBP",
}


def content_type_of(path: str | PurePath) -> str:
    """The content type that a file of this name is sent with."""
    return _BY_SUFFIX.get(PurePath(path).suffix.lower(), "application/octet-stream")


def charset_of(content_type: str | None) -> str | None:
    """The encoding that a content type declares, if it says more than the bytes themselves do."""
    header = Message()
    header["Content-Type"] = content_type or ""
    charset = header.get_content_charset()
    return None if charset in _USUAL_CHARSETS else charset or None


def format_of(content_type: str | None, file: IO[bytes]) -> str:
    media = (content_type or "").partition(";")[0].strip().lower()
    name = _BY_TYPE.get(media) or (_sniff(file) if media in _VAGUE else None)
    if name is None:
        raise UnknownFormatError(
            f"No reader takes the content type {show(media or None)}. Use one of: {', '.join(CONTENT_TYPES)}."
        )
    return name


def format_by_magic(data: bytes) -> str | None:
    """The format that a file's first bytes show."""
    return next((name for name, magic in _MAGIC.items() if re.match(magic, data, re.DOTALL)), None)


def _sniff(file: IO[bytes]) -> str | None:
    head = file.read(32)
    try:
        if not head.startswith(b"PK"):
            return format_by_magic(head)
        with zipfile.ZipFile(file) as archive:
            names = archive.namelist()
        return "xlsx" if "xl/workbook.xml" in names else "npz" if "x.npy" in names else "zip"
    except (zipfile.BadZipFile, NotImplementedError, ValueError, OSError):
        return "zip"  # whose reader says what is wrong with it
    finally:
        file.seek(0)
