"""Standard input and other pipes, as temporary files whose names say their format."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Literal

from gmat.errors import LimitError
from gmat_app.cli.output import remark

if TYPE_CHECKING:
    from gmat.client import Client, FileOptions

PipeFormat = Literal["csv", "tsv", "json", "jsonl", "txt"]

MAX_PIPE_BYTES = 16 * 2**30
_HEAD_BYTES = 8 * 2**20  # more than the longest line
# Lines that hide JSON from a look at the first. Its reader refuses them, where that of texts would not.
_ABOVE_JSON = re.compile(r"\A(?:(?://|```).*\n)+(?=[\[{])")


def is_pipe(path: Path) -> bool:
    return str(path) in ("-", "/dev/stdin") or not (path.is_file() or path.is_dir())


@contextmanager
def spooled(
    pipe: Path, form: PipeFormat | None, client: "Client", model: str, options: "FileOptions"
) -> Iterator[Path]:
    """Readers go through a file more than once, and a pipe allows only one pass."""
    with ExitStack() as stack:
        source = sys.stdin.buffer if str(pipe) == "-" else stack.enter_context(pipe.open("rb"))
        head = source.read(_HEAD_BYTES)
        suffix = form or _format_of(head, client, model, options)
        copy = Path(stack.enter_context(TemporaryDirectory(prefix="gmat-")), f"stdin.{suffix}")
        with copy.open("wb") as file:
            block = head
            while block:
                if file.tell() + len(block) > MAX_PIPE_BYTES:
                    raise LimitError(f"A pipe may hold {MAX_PIPE_BYTES:,} bytes. Send it in several parts.")
                file.write(block)
                block = source.read(2**20)
        yield copy


def _format_of(head: bytes, client: "Client", model: str, options: "FileOptions") -> str:
    """As a suffix. With one that no format has, the reader tells a binary file by its first bytes."""
    from gmat.inputs import ReadOptions, column_key

    is_utf16 = head.startswith((b"\xff\xfe", b"\xfe\xff"))
    if not is_utf16 and b"\0" in head[:4096]:
        return "bin"
    text = head.decode("utf-16" if is_utf16 else "utf-8-sig", "replace").strip()
    first, _, rest = _ABOVE_JSON.sub("", text.replace("\r\n", "\n").replace("\r", "\n")).partition("\n")
    if first.startswith(("{", "[")):
        try:
            value = json.loads(first)
        except (ValueError, RecursionError):
            if first[1:].lstrip()[:1] in ("", '"', "{", "["):  # and not a text such as "[urgent] call me"
                return "json"
        else:
            is_record = isinstance(value, dict) and not isinstance(value.get("samples"), list)
            return "jsonl" if is_record or rest else "json"
    if ReadOptions(**options).columns:
        return "csv"
    spec = next((each.input_spec for each in client.models() if each.name == model), None)
    names = first.translate(str.maketrans("\t;|", ",,,", '"')).split(",")
    if spec is None or spec.kind is None:
        return "csv" if len(names) > 1 else "txt"
    if spec.kind != "text" or column_key((*spec.text_columns, "text")[0]) in map(column_key, names):
        return "csv"
    if len(names) > 1:
        remark("Note: Each line of the pipe is taken for one text. If it is a table, give --text-column.")
    return "txt"
