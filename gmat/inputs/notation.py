"""Numbers as spreadsheets write them: decimal commas, grouped thousands, currencies and percentages."""

import re
from collections.abc import Sequence
from decimal import Decimal

from gmat.errors import InputError
from gmat.inputs.cells import has_no_value
from gmat.inputs.labels import narrow, show

_GAPS = " '\u00a0\u202f\u2019"
_CURRENCY = "$€£¥₹"
_MINUS = "-\u2212"
_DRESSED = re.compile(
    rf"(?P<before>[{_MINUS}+({_CURRENCY}\s]{{0,4}})(?P<digits>[\d.,](?:[\d.,{_GAPS}]{{0,60}}[\d.])?)"
    rf"(?P<power>[eE][-+]?\d{{1,3}})?(?P<after>[-%){_CURRENCY}\s]{{0,4}})"
)
_DRESS = [*f",%(\u2212{_CURRENCY}{_GAPS}", "-\n"]


def _digits(mark: str, other: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{other}{_GAPS}]\d{{3}})+|[1-9]\d?(?:[{other}]\d\d)+[{other}]\d{{3}}"
    return re.compile(rf"(?:{whole})(?:[{mark}]\d*)?|[{mark}]\d+")


_DIGITS = {".": _digits(".", ","), ",": _digits(",", ".")}
_GROUPED = {mark: re.compile(rf"[1-9]\d{{0,2}}[{mark}]\d{{3}}") for mark in ".,"}
_CLEAR_POINT = re.compile(r"^-?(?:0\.\d+|\d{4,}\.\d+|\d*\.(?:\d\d?|\d{4,}))$", re.MULTILINE)


class Typed(str):
    """A cell that a workbook stores as a number, so that its notation is beyond doubt."""


class Notation:
    """Rewrites a file's numeric columns in plain notation, and remembers its decimal mark between chunks."""

    def __init__(self, decimal: str | None, *, point_is_usual: bool) -> None:
        self._decimal = decimal
        self._point_is_usual = point_is_usual
        self._seen: set[str] = set()  # the marks that some column has proved

    def rewrite(self, columns: dict[str, Sequence[str]]) -> dict[str, Sequence[str]]:
        """The columns that change. One that isn't mostly numeric is left alone."""
        written = {name: [cell for cell in column if type(cell) is str] for name, column in columns.items()}
        texts = {name: narrow("\n".join(column)) + "\n" for name, column in written.items()}
        if "." not in self._seen and any(_CLEAR_POINT.search(text) for text in texts.values()):
            self._seen.add(".")
        parsed = {
            name: _parse(written[name])
            for name, text in texts.items()
            if any(sign in text for sign in _DRESS)
        }
        self._seen.update(marks[0] for _, marks in parsed.values() if len(marks) == 1)
        usual = self._decimal or "".join(self._seen) or ("." if self._point_is_usual else "")
        if usual != ".":  # then even 1.234 may have its thousands grouped
            parsed |= {n: _parse(written[n]) for n, text in texts.items() if n not in parsed and "." in text}
        rewritten: dict[str, Sequence[str]] = {}
        for name, (matches, marks) in parsed.items():
            if marks:
                mark = marks[0] if len(marks) == 1 else self._settle(name, matches)
                plain = {cell: _plain(match, mark) for cell, match in matches.items()}
                rewritten[name] = [plain.get(c, c) if type(c) is str else c for c in columns[name]]
        return rewritten

    def _settle(self, name: str, matches: dict[str, re.Match[str]]) -> str:
        if self._decimal or len(self._seen) == 1:
            return self._decimal or next(iter(self._seen))
        for mark in "," if self._point_is_usual else ",.":
            for cell, match in matches.items():
                if _GROUPED[mark].fullmatch(match["digits"]):
                    raise InputError(
                        f"Column {show(name)} is ambiguous: in {show(cell)} the {show(mark)} may mark "
                        "decimals or thousands. Say which with the option decimal=. or decimal=,",
                        code="ambiguous",
                    )
        return "."


def is_number(cell: str) -> bool:
    return bool(_parse([cell])[1])


def _parse(column: Sequence[str]) -> tuple[dict[str, re.Match[str]], list[str]]:
    """Each distinct number's parts, and the decimal marks under which all of them are numbers."""
    distinct = [cell for cell in dict.fromkeys(column) if not has_no_value(cell)]
    matches = {
        cell: match
        for cell in distinct
        if (match := _DRESSED.fullmatch(narrow(cell).strip()))
        and ("(" in match["before"]) == (")" in match["after"])
    }
    # A stray word must not keep the numbers around it from being read, or one of them would get the blame.
    if not matches or 2 * len(matches) < len(distinct) or len(set("".join(matches)) & set(_CURRENCY)) > 1:
        return {}, []
    return matches, [
        mark for mark in ".," if all(_DIGITS[mark].fullmatch(m["digits"]) for m in matches.values())
    ]


def _plain(match: re.Match[str], mark: str) -> str:
    signs = match["before"] + match["after"]
    number = re.sub(rf"[^\d{mark}]", "", match["digits"]).replace(",", ".") + (match["power"] or "")
    if "%" in signs:
        number = str(Decimal(number).scaleb(-2))
    return f"-{number}" if any(sign in signs for sign in f"{_MINUS}(") else number
