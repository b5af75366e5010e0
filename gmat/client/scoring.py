"""The client's calls that ask a model about samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, TypeVar, Unpack

from pydantic import BaseModel

from gmat.client import replies
from gmat.client.connection import Connection, Json, model_path
from gmat.client.parts import PART_BYTES
from gmat.client.progress import counting, is_shown
from gmat.client.replies import Scored
from gmat.client.sources import FileOptions, Source, sources
from gmat.client.transport import Body
from gmat.inputs import InputSpec, Samples
from gmat.inputs.sifted import Rows, SetAside

T = TypeVar("T", bound=BaseModel)

_PART_ROWS = 10_000
_EMBEDDED_ROWS = {"text": 256, "image": 16}  # a few seconds' work for a pretrained model


@dataclass(frozen=True, kw_only=True, slots=True)
class Part:
    """Rows that are ready for one version to score."""

    version: int
    spec: InputSpec
    rows: Rows
    files: list[str | None]  # of each row; an image's is its own
    notes: list[str]  # those of the reader that no earlier part had


class Scoring(Connection):
    def assign(
        self,
        name: str,
        data: Any,
        *,
        ids: Any = None,
        version: int | None = None,
        false_alarm_rate: float | None = None,
        capture: bool = True,
        set_aside: SetAside | None = None,
        **options: Unpack[FileOptions],
    ) -> Scored[replies.Assignment]:
        """Without `capture`, these samples stay out of the model's captures."""
        query = {
            "version": version,
            "false_alarm_rate": false_alarm_rate,
            "capture": None if capture else False,
        }
        found = sources(data, None, ids, **options)
        return self._score(Scored[replies.Assignment], name, "assign", found, query, set_aside)

    def explain(
        self,
        name: str,
        data: Any,
        *,
        ids: Any = None,
        version: int | None = None,
        top: int | None = None,
        set_aside: SetAside | None = None,
        **options: Unpack[FileOptions],
    ) -> Scored[replies.Explained]:
        found, query = sources(data, None, ids, **options), {"version": version, "top": top}
        return self._score(Scored[replies.Explained], name, "explain", found, query, set_aside)

    def reconstruct(
        self, name: str, data: Any, *, version: int | None = None, **options: Unpack[FileOptions]
    ) -> Scored[replies.Reconstruction]:
        found = sources(data, **options)
        return self._score(Scored[replies.Reconstruction], name, "reconstruct", found, {"version": version})

    def embed(
        self, name: str, data: Any, *, version: int | None = None, **options: Unpack[FileOptions]
    ) -> Scored[replies.Embedding]:
        found = sources(data, **options)
        return self._score(Scored[replies.Embedding], name, "embed", found, {"version": version})

    def _parts(
        self, name: str, found: list[Source], version: int | None, set_aside: SetAside | None
    ) -> Iterator[Part]:
        version = self._active(name) if version is None else version
        spec = InputSpec(**self._api.json("GET", f"{model_path(name)}/versions/{version}")["input"])
        step = _part_rows(spec)
        with counting(self._progress) as count:
            for source in found:
                noted = 0
                with source.blamed():
                    for whole in source.rows(spec, set_aside):
                        for start in range(0, len(whole) or 1, step):
                            rows = whole[start : start + step]
                            files = source.files_of(len(rows), rows.written.columns.get("filename", ()))
                            notes, noted = source.notes[noted:], len(source.notes)
                            yield Part(version=version, spec=spec, rows=rows, files=files, notes=notes)
                            count(len(rows))

    def _score(
        self,
        reply: type[Scored[T]],
        name: str,
        route: str,
        found: list[Source],
        query: Json,
        set_aside: SetAside | None = None,
    ) -> Scored[T]:
        query, results = dict(query), []
        notes: list[str] = []
        if set_aside or found[0].is_one_of_many:
            for part in self._parts(name, found, query["version"], set_aside):
                query["version"], notes = part.version, notes + part.notes
                if len(part.rows):
                    answers = self._answers_to(name, route, sources(part.rows.samples)[0], query)
                    places = zip(answers, part.files, part.rows.numbers.tolist(), strict=True)
                    results += [answer | {"file": file, "row": row} for answer, file, row in places]
        else:
            results, notes = self._answers_to(name, route, found[0], query), found[0].notes
        version = self._active(name) if query["version"] is None else query["version"]
        return reply(version=version, results=results, notes=notes)

    def _answers_to(self, name: str, route: str, source: Source, query: dict[str, Any]) -> list[Any]:
        """This sets the query's version, since an activation between two parts must not mix versions."""
        results: list[Any] = []
        is_read = isinstance(source.data, Samples)

        def post(body: Body, options: Json, part: str) -> None:
            answer = self._api.json("POST", f"{model_path(name)}/{route}", body, params={**query, **options})
            query["version"] = answer["version"]
            results.extend(answer["results"])
            source.note(answer.get("notes", ()))
            count(len(answer["results"]))

        # A file goes as it is, unless it is slow to embed and somebody is watching.
        spec = cache(lambda: None if is_read else self.model(name).input_spec)
        whole = source.file and source.file.whole and not is_shown(self._progress)
        rows = _PART_ROWS if whole else _part_rows(spec())
        with counting(False if is_read else self._progress) as count:
            limits = {"file_bytes": PART_BYTES, "rows": rows}
            source.send(post, lambda: source.chunks(spec()), as_it_is=rows == _PART_ROWS, **limits)
        return results


def parts_of(
    client: Scoring,
    name: str,
    data: Any,
    version: int | None,
    set_aside: SetAside | None,
    **options: Unpack[FileOptions],
) -> Iterator[Part]:
    """For the command line: the data a part at a time, so that each is scored before the next is read."""
    return client._parts(name, sources(data, **options), version, set_aside)


def _part_rows(spec: InputSpec | None) -> int:
    return _EMBEDDED_ROWS[str(spec.kind)] if spec and spec.backbone else _PART_ROWS
