"""Whether a text file's first lines are a table, and what separates its cells."""

import re
from collections import Counter

from gmat.errors import InputError
from gmat.inputs.cells import has_no_value
from gmat.inputs.grids import LOOKAHEAD
from gmat.inputs.labels import show
from gmat.inputs.notation import is_number

_SEPARATORS = "\t;|,"  # on a tie the earlier wins, as commas also occur inside numbers and text
_NEARLY_ALL = 0.8  # of rows. The reader names an odd one, which must not turn a table into texts
_QUOTED = re.compile(rf'(?<![^{_SEPARATORS}\n]) *+"((?:[^"]|"")*+)(?:"(?![^{_SEPARATORS}\s])|\Z)')


def separator_of(head: list[str]) -> str:
    """The one that cuts the most rows into equally many cells."""
    rows = _rows(head)

    def agreement(separator: str) -> int:
        counts = Counter(row.count(separator) for row in rows if separator in row)
        return max(counts.values()) if counts and separator in rows[0] + rows[-1] else 0

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else " " if _are_spaced_numbers(rows[1:] or rows) else ","


def is_table(head: list[str]) -> bool:
    """Whether lines that might each be a text hold numbers, or regular cells with tabs or numbers in them."""
    separator, rows = separator_of(head), _rows(head)
    body = rows[1:] or rows
    if separator == " ":
        return True
    if _are_numbers(body):
        if all(" " in row.strip() for row in body):
            raise InputError(
                f"The line {show(body[0].strip())} may be one number or several. Put commas between "
                "numbers, and no spaces inside them.",
                code="ambiguous",
            )
        return True
    columns = regular_columns(head)
    return bool(columns) and (separator == "\t" or any(map(_are_numbers, columns)))


def regular_columns(head: list[str]) -> list[list[str]]:
    """The columns of the later rows, clear of titles and the header, if nearly all have the same several."""
    separator, rows = separator_of(head), _rows(head)
    later = [row.split(separator) for row in rows[len(rows) // 2 :]]
    (width, count), *_ = Counter(map(len, later)).most_common(1) or [(0, 0)]
    is_regular = len(rows) > 2 and width > 1 and count >= _NEARLY_ALL * len(later)
    whole = [row for row in later if is_regular and len(row) == width]
    columns = [list(column) for column in zip(*whole, strict=True)]
    return columns if sum(any(map(str.strip, column)) for column in columns) > 1 else []


def _rows(head: list[str]) -> list[str]:
    """The rows that aren't blank, without the separators and line breaks that are inside quoted cells."""
    text = _QUOTED.sub(lambda cell: re.sub(rf"[{_SEPARATORS}\s]", "", cell[1]) or "-", "".join(head))
    rows = [row for row in text.split("\n") if row.strip()]
    return rows[:-1] if len(head) == LOOKAHEAD and len(rows) > 1 else rows  # the last may be cut short


def _are_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if not has_no_value(cell)]
    return bool(present) and all(map(is_number, present))


def _are_spaced_numbers(rows: list[str]) -> bool:
    """As `numpy.savetxt` writes them: mostly numbers or gaps, and not just one number such as 1 200."""
    words = [row.split() for row in rows]
    numeric = sum(2 * sum(is_number(w) or has_no_value(w) for w in row) > len(row) > 1 for row in words)
    has_numbers = any(is_number(word) for row in words for word in row)
    return has_numbers and numeric >= _NEARLY_ALL * len(rows) and not _are_numbers(rows)
