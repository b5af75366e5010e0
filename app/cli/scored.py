"""The table that a scoring command writes: the answers, where each row came from, and the user's columns."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from gmat_app.cli.files import Data
from gmat_app.cli.output import remark
from gmat_app.cli.sheets import Sheet
from gmat_app.spreadsheets import UsersColumns

if TYPE_CHECKING:
    from gmat.client import Client, Part, Past

Columns = Mapping[str, type]


class ScoredTable:
    """`keep` names the user's columns to put first, and None keeps all.

    Of `columns`, `id`, `given_label`, `text`, `file` and `marks` are left out where they would say nothing.
    """

    past: "Past"  # of a series, from one part to the next

    def __init__(self, sheet: Sheet, data: Data, columns: Columns, keep: Sequence[str] | None) -> None:
        self._sheet, self._data, self._columns, self._keep = sheet, data, columns, keep
        self._users: UsersColumns | None = None
        self._shown = {"id": False, "given_label": False, "text": False, "file": False}
        self._copies: set[str] = set()  # our columns that would only repeat one that is kept
        self._noted: set[str] = set()
        self.version = self.count = 0

    def parts(self, client: "Client", model: str, version: int | None) -> Iterator["Part"]:
        """Those that have rows. The readers' notes are printed as they come."""
        from gmat.client import parts_of

        data = self._data
        for part in parts_of(client, model, data.files, version, data.set_aside, **data.options):
            if self._users is None:
                self._begin(part)
            self.version, self.count = part.version, self.count + len(part.rows)
            self._shown["id"] |= part.rows.samples.ids is not None
            self._kept(part.rows.written.columns)
            self.note(part.notes)
            if len(part.rows):
                yield part

    def note(self, notes: Iterable[str]) -> None:
        for note in notes:
            if note not in self._noted:
                self._noted.add(note)
                remark(f"Note: {note}")

    def _begin(self, part: "Part") -> None:
        from gmat.client import Past
        from gmat.inputs import ReadOptions, column_key

        self.past = Past(lambda: part.spec)
        files, options = self._data.files, self._data.options
        self._data.require_columns(self._keep or (), part.spec)
        self._shown = {
            "id": bool(options.get("id_column")) or part.rows.samples.ids is not None,
            "given_label": bool(options.get("label_column")),
            "text": part.spec.kind == "text",
            "file": files.are_many or any(file.is_images for file in files.each),
            "marks": part.spec.series is not None,
        }
        own = part.rows.written.columns if self._keep is None else self._keep
        kept = set(map(column_key, own))
        texts = ReadOptions(**options).text_columns or part.spec.text_columns
        origins = {"id": options.get("id_column"), "text": texts[0] if len(texts) == 1 else None}
        self._copies = {ours for ours, origin in origins.items() if column_key(origin or "") in kept}
        self._users = UsersColumns(filter(self._has, self._columns))
        for name in self._keep or ():
            self._users.name_for(name)

    def _kept(self, columns: Mapping[str, Any]) -> dict[str, Any]:
        from gmat.inputs import column_key

        assert self._users is not None
        wanted = set(map(column_key, columns if self._keep is None else self._keep))
        return {self._users.name_for(name): columns[name] for name in columns if column_key(name) in wanted}

    def add(self, part: "Part", answers: Mapping[int, Mapping[str, Any]]) -> None:
        """The answers for some of a part's rows, by their positions in it."""
        self._shown["marks"] |= any(answer.get("marks") for answer in answers.values())
        samples, numbers = part.rows.samples, part.rows.numbers.tolist()
        facts = {
            "id": samples.ids,
            "given_label": samples.labels or [None] * len(samples),
            "text": samples.data,
            "file": part.files,
        }
        facts = {name: values for name, values in facts.items() if self._has(name) and values is not None}
        kept = self._kept(part.rows.columns(typed=self._sheet.is_typed)) if self._keep != () else {}

        def row(place: int) -> dict[str, Any]:
            own = {name: values[place] for name, values in kept.items()}
            ours = {"row": numbers[place], **answers[place], "version": part.version}
            # An answer has further fields for JSON, which give way to the user's of the same name.
            return own | ours | {name: values[place] for name, values in facts.items()} | own

        self._sheet.add(map(row, answers))

    def _has(self, column: str) -> bool:
        return column in self._columns and self._shown.get(column, True) and column not in self._copies

    def write(self) -> None:
        assert self._users is not None
        ours = {name: kind for name, kind in self._columns.items() if self._has(name)}
        self._data.write_bad_rows()  # first, as whoever reads standard output may stop early
        self._sheet.write(dict.fromkeys(self._users.names) | ours)
