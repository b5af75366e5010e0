"""What a caller may say about a file, and the limits on what is read."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, get_args
from zoneinfo import ZoneInfo

from gmat.errors import InputError, LimitError

if TYPE_CHECKING:
    from gmat.inputs.transcript import Transcript

DateOrder = Literal["dmy", "mdy", "ymd"]

MAX_WIDTH = 65_536  # numbers in a vector
MAX_COLUMNS = 4_096  # of a table
MAX_CATEGORIES = 256  # told apart in one column
MAX_WINDOW = 1000  # rows of a series
MAX_SENSORS = 256  # its number columns
MAX_CELLS = 50_000_000  # of records held in memory at once
MAX_LINE = 4 * 2**20  # characters
MAX_TEXT = 100_000  # characters in a text or a cell
MAX_NAME = 256  # characters in a label, an id or a column's name
MAX_TEXT_COLUMNS = 8
MAX_META_FIELDS = 32  # of one sample
MAX_META_NAME = 64  # characters
MAX_META_VALUE = 1000
MAX_PIXELS = 64_000_000  # of one image
MAX_IMAGE_BYTES = 64 * 2**20
MAX_WORKBOOK_BYTES = 512 * 2**20  # once unzipped
MAX_PARTS = 10_000  # of a multipart form
MAX_JSON_BYTES = 128 * 2**20  # a JSON document is parsed whole; JSON Lines is streamed

PHOTO_SIDE = 672  # a new model's `photo_side`

# A chunk ends at whichever of these comes first.
CHUNK_ROWS = 50_000
CHUNK_FILES = 1000
CHUNK_CELLS = 250_000
CHUNK_BYTES = 8 * 2**20


@dataclass(frozen=True, kw_only=True, slots=True)
class ReadOptions:
    label_column: str | None = None
    id_column: str | None = None
    text_column: str | Sequence[str] | None = None  # several are joined, as a subject and a body
    time_column: str | None = None
    meta_columns: Sequence[str] | None = None  # they travel with their samples, and aren't learned
    time_zone: str | None = None  # of times that name none, such as Europe/Berlin. By default UTC
    date_order: DateOrder | None = None  # settles dates such as 03/04/2025
    decimal: Literal[".", ","] | None = None  # settles numbers such as 1,234
    encoding: str | None = None  # of a text file that is neither Unicode nor Windows-1252
    sheet: str | None = None  # of a workbook with several
    max_rows: int = 10_000_000
    max_bytes: int = 4 * 2**30  # what an archive, a workbook, a Parquet file or images may expand to
    transcript: "Transcript | None" = None  # internal: set by `sifting`, which checks the rows itself
    text_columns: tuple[str, ...] = field(init=False, repr=False)
    columns: tuple[str, ...] = field(init=False, repr=False)  # all that the options name

    def __post_init__(self) -> None:
        texts, meta = as_names(self.text_column), as_names(self.meta_columns)
        named = as_names(
            [name or "" for name in (self.label_column, self.id_column, *texts, self.time_column, *meta)]
        )
        for name, names in {"text_columns": texts, "meta_columns": meta, "columns": named}.items():
            object.__setattr__(self, name, names)
        if self.decimal not in (None, ".", ","):
            raise InputError("The option decimal is a point or a comma.")
        if self.date_order not in (None, *get_args(DateOrder)):
            raise InputError("The option date_order is dmy, mdy or ymd.")
        if self.time_zone:
            check_zone(self.time_zone)
        if len(texts) > MAX_TEXT_COLUMNS:
            raise LimitError(f"At most {MAX_TEXT_COLUMNS} text columns can be joined. Leave some out.")
        if len(meta) > MAX_META_FIELDS:
            raise LimitError(f"There may be {MAX_META_FIELDS} meta columns. Leave some out.")
        if any(len(name) > MAX_NAME or "\0" in name for name in named):
            raise InputError(f"A column's name has at most {MAX_NAME} characters, and no NUL.")

    def check_rows(self, rows: int) -> None:
        if rows > self.max_rows:
            raise LimitError(f"There are more than {self.max_rows:,} samples. Send them in several parts.")

    def check_expanded(self, size: int, what: str) -> None:
        if size > self.max_bytes:
            raise LimitError(
                f"{what} expands past the limit of {self.max_bytes:,} bytes. Send it in several parts."
            )


def as_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """None, one or several, each once."""
    names = [given] if isinstance(given, str | int) else () if given is None else given
    return tuple(dict.fromkeys(str(name) for name in names if name != ""))


def check_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except (LookupError, ValueError, TypeError, OSError):
        raise InputError(
            f"There is no time zone {str(name)[:64]!r}. Give a name such as Europe/Berlin or UTC."
        ) from None
    return name
