"""The client's calls that ask a model about samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, Unpack
from uuid import uuid4

from pydantic import BaseModel

from gmat.client import replies
from gmat.client.connection import Connection, Json, model_path
from gmat.client.parts import PART_BYTES
from gmat.client.past import Past
from gmat.client.progress import counting, is_shown
from gmat.client.replies import Scored
from gmat.client.sources import FileOptions, SampleOptions, Source, sources
from gmat.client.transport import Body
from gmat.errors import InputError
from gmat.inputs import InputSpec, Samples
from gmat.inputs.sifted import Rows, SetAside
from gmat.records import text_notes

T = TypeVar("T", bound=BaseModel)

_PART_ROWS = 10_000
_EMBEDDED_ROWS = {"text": 256, "table": 256, "image": 16}  # a few seconds' work for a pretrained model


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
        record: bool = False,
        earlier: Any = None,
        set_aside: SetAside | None = None,
        **options: Unpack[SampleOptions],
    ) -> Scored[replies.Assignment]:
        """Without `capture`, these samples stay out of the model's captures. With `record`, which needs
        a `write` key, they count in its activity, once per id.

        For a series, `earlier` holds rows that came before these. They get no answer. See also `feed`.
        """
        query = {
            "version": version,
            "false_alarm_rate": false_alarm_rate,
            "capture": None if capture else False,
            "record": record or None,
        }
        found = sources(data, None, ids, **options)
        past = self._past(name, earlier, options)
        scored = self._score(Scored[replies.Assignment], name, "assign", found, query, set_aside, past)
        # Each request has counted its own cut and unreadable texts. One count of them all replaces those.
        marks = [mark for result in scored.results for mark in result.marks]
        endings = tuple({f" samples, {mark.text}." for mark in marks})
        notes = [note for note in scored.notes if not note.endswith(endings)]
        return scored.model_copy(update={"notes": notes + text_notes(marks, len(scored.results))})

    def explain(
        self,
        name: str,
        data: Any,
        *,
        ids: Any = None,
        version: int | None = None,
        top: int | None = None,
        earlier: Any = None,
        set_aside: SetAside | None = None,
        **options: Unpack[FileOptions],
    ) -> Scored[replies.Explained]:
        found, query = sources(data, None, ids, **options), {"version": version, "top": top}
        past = self._past(name, earlier, options)
        return self._score(Scored[replies.Explained], name, "explain", found, query, set_aside, past)

    def feed(self, name: str, earlier: Any = None, **options: Unpack[FileOptions]) -> "Feed":
        """For scoring a series as its rows come. Give it the `earlier` rows to start with a full window."""
        past = self._past(name, earlier, options)
        _require_series(name, past)
        return Feed(self, name, past)

    def _settled_input(self, name: str) -> InputSpec | None:
        model = self.model(name)
        return model.input_spec if model.is_settled else None

    def _past(self, name: str, earlier: Any, options: FileOptions) -> Past:
        if isinstance(earlier, Past):
            return earlier
        past = Past(lambda: self._settled_input(name))
        reading: Any = {name: value for name, value in options.items() if name not in ("times", "meta")}
        for source in [] if earlier is None else sources(earlier, **reading):
            _require_series(name, past)
            for chunk in source.chunks(past.spec):
                past.add(chunk)
        return past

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
        past: Past | None = None,
    ) -> Scored[T]:
        query, results = dict(query), []
        notes: list[str] = []
        if set_aside or found[0].is_one_of_many:
            for part in self._parts(name, found, query["version"], set_aside):
                query["version"], notes = part.version, notes + part.notes
                if len(part.rows):
                    answers = self._answers_to(
                        name, route, source := sources(part.rows.samples)[0], query, past
                    )
                    notes += [note for note in source.notes if note not in (*notes, *part.rows.samples.notes)]
                    places = zip(answers, part.files, part.rows.numbers.tolist(), strict=True)
                    results += [answer | {"file": file, "row": row} for answer, file, row in places]
        else:
            results, notes = self._answers_to(name, route, found[0], query, past), found[0].notes
        version = self._active(name) if query["version"] is None else query["version"]
        return reply(version=version, results=results, notes=notes)

    def _answers_to(
        self, name: str, route: str, source: Source, query: dict[str, Any], past: Past | None
    ) -> list[Any]:
        """This sets the query's version, since an activation between two parts must not mix versions."""
        results: list[Any] = []
        is_read = isinstance(source.data, Samples)

        def post(body: Body, options: Json, part: str) -> None:
            key = uuid4().hex if query.get("record") else None  # so that a retry counts once
            path = f"{model_path(name)}/{route}"
            answer = self._api.json("POST", path, body, params={**query, **options}, idempotency_key=key)
            query["version"] = answer["version"]
            results.extend(answer["results"])
            source.note(answer.get("notes", ()))
            count(len(answer["results"]))

        # A file goes as it is, unless it is slow to embed and somebody is watching.
        known = past or Past(lambda: self._settled_input(name))

        def spec() -> InputSpec | None:
            return None if is_read else known.spec

        whole = source.file and source.file.whole and not is_shown(self._progress)
        rows = _PART_ROWS if whole else _part_rows(spec())
        with counting(False if is_read else self._progress) as count:
            as_it_is = rows == _PART_ROWS and not (past and past.is_wanted)
            source.send(
                post,
                lambda: source.chunks(spec()),
                as_it_is=as_it_is,
                file_bytes=PART_BYTES,
                rows=rows,
                past=past,
            )
        return results


class Feed:
    """Scores a series' rows as they come, and sends each with the earlier rows that it needs.

    Its answers are those that all the rows would get in one request. Use it from one thread at a time.
    """

    def __init__(self, client: Scoring, name: str, past: Past) -> None:
        self._client, self._name, self._past = client, name, past

    def assign(self, data: Any, **options: Any) -> Scored[replies.Assignment]:
        """As the client's. A single row may be a dict."""
        return self._client.assign(self._name, _rows(data), earlier=self._past, **options)

    def explain(self, data: Any, **options: Any) -> Scored[replies.Explained]:
        """As the client's, for new rows or for any of those that were sent last."""
        return self._client.explain(self._name, _rows(data), earlier=self._past, **options)


def _rows(data: Any) -> Any:
    return [data] if isinstance(data, dict) else data


def _require_series(name: str, past: Past) -> None:
    if not (past.spec and past.spec.series):
        raise InputError(f"Model {name!r} has learned no series. Set `series` in its input before it learns.")
    past.is_wanted = True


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
