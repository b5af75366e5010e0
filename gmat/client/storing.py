"""The client's calls on samples that the service keeps: batches and captures."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any, Unpack
from uuid import uuid4

from gmat.client import replies
from gmat.client.connection import Connection, Json, given, model_path
from gmat.client.replies import Batch, Stored
from gmat.client.sources import SampleOptions, Source, sources
from gmat.client.transport import Body, escaped, segment
from gmat.errors import GmatError, InputError
from gmat.inputs import Samples, to_label
from gmat.inputs.sifted import SetAside

_UPLOAD: dict[str, Any] = {"file_bytes": 2**30, "rows": 1_000_000}


class Storing(Connection):
    def upload(
        self,
        name: str,
        data: Any,
        labels: Any = None,
        *,
        ids: Any = None,
        idempotency_key: str | None = None,
        skip_stored_ids: bool = False,
        set_aside: SetAside | None = None,
        **options: Unpack[SampleOptions],
    ) -> Stored:
        """Store samples for the next update: a batch for each file or, if one is very large, several.

        If a part fails, the earlier ones are erased again. With an `idempotency_key` they stay instead,
        and the same call stores only what is missing. `skip_stored_ids` leaves out rows whose id is taken.
        """
        key, stored = idempotency_key or uuid4().hex, Stored()

        def post(source: Source, prefix: str, body: Body, query: Json, part: str) -> None:
            query = {**query, "filename": source.short_name, "skip_stored_ids": skip_stored_ids or None}
            path = f"{model_path(name)}/batches"
            reply = self._api.send("POST", path, body, params=query, idempotency_key=f"{prefix}:{part}")
            if reply.status_code == 204:
                stored.skipped += int(reply.headers["Gmat-Skipped-Rows"])
                return
            stored.append(batch := Batch(**self._api.parsed(reply)))
            stored.skipped += batch.skipped
            warned = int(batch.duplicate_of is not None)
            stored.warnings += map(source.about, batch.notes[:warned])
            source.note(batch.notes[warned:])

        try:
            for number, source in enumerate(sources(data, labels, ids, **options)):
                with source.blamed():
                    send = partial(post, source, f"{key}:{number}" if number else key)
                    chunks = partial(self._to_store, name, source, set_aside)
                    source.send(send, chunks, as_it_is=set_aside is None, **_UPLOAD)
                stored.notes += source.notes
        except BaseException as error:
            with suppress(GmatError):
                while stored and not idempotency_key:
                    self.erase(name, stored[-1].id)
                    stored.pop()
            if stored:
                error.add_note(f"The parts before it stay stored: {', '.join(b.id for b in stored)}.")
            raise
        return stored

    def _to_store(self, name: str, source: Source, set_aside: SetAside | None) -> Iterator[Samples]:
        model = self.model(name)
        if set_aside is None:
            return source.chunks(model.input_spec)
        rows = source.rows(model.input_spec, set_aside, to_store=True, complete=model.is_settled)
        return (each.samples for each in rows if len(each))

    def preview(
        self, name: str, data: Any, labels: Any = None, *, ids: Any = None, **options: Unpack[SampleOptions]
    ) -> replies.Preview:
        """How `upload` would read one file, or other data. Nothing is stored."""
        source, *others = sources(data, labels, ids, **options)
        if others:
            raise InputError("A preview is of one file. Choose one of these.")
        parts: list[replies.Preview] = []

        def post(body: Body, query: Json, part: str) -> None:
            reply = self._api.json("POST", f"{model_path(name)}/preview", body, params=query)
            parts.append(replies.Preview(**reply))
            source.note(parts[-1].notes)

        source.send(post, partial(self._to_store, name, source, None), as_it_is=True, **_UPLOAD)
        if not parts:
            raise InputError("There are no samples to preview: the file has no rows.", code="empty")
        totals = {count: sum(getattr(part, count) for part in parts) for count in ("rows", "labelled")}
        return parts[0].model_copy(update=totals | {"notes": source.notes})

    def batches(self, name: str) -> list[Batch]:
        return [Batch(**item) for item in self._api.pages(f"{model_path(name)}/batches")]

    def batch(self, name: str, batch: str) -> Batch:
        return Batch(**self._api.json("GET", f"{model_path(name)}/batches/{segment(batch)}"))

    def exclude(self, name: str, batch: str, excluded: bool = True) -> Batch:
        """Keep later jobs from learning a batch."""
        path = f"{model_path(name)}/batches/{segment(batch)}"
        return Batch(**self._api.json("PATCH", path, given(excluded=excluded)))

    def erase(self, name: str, batch: str) -> int:
        """Erase a batch's samples, and return how many of them had not been learned."""
        reply = self._api.send("DELETE", f"{model_path(name)}/batches/{segment(batch)}")
        return int(reply.headers.get("Gmat-Unlearned-Rows", 0))

    def sample(self, name: str, sample_id: str) -> replies.StoredSample:
        return replies.StoredSample(
            **self._api.json("GET", f"{model_path(name)}/samples/{escaped(sample_id)}")
        )

    def samples(self, name: str, batch: str) -> Iterator[replies.StoredSample]:
        """A batch's samples in order, fetched as they are needed."""
        items = self._api.pages(f"{model_path(name)}/batches/{segment(batch)}/samples")
        return (replies.StoredSample(**item) for item in items)

    # Captures

    def captures(
        self, name: str, *, novel: bool | None = None, limit: int | None = 100
    ) -> list[replies.Capture]:
        """Scored samples that the model kept for its next update, newest first."""
        items = self._api.pages(f"{model_path(name)}/captures", novel=novel)
        return [replies.Capture(**item) for item in islice(items, limit)]

    def label_capture(self, name: str, capture: str, label: Any, *, expected: Any = ...) -> replies.Capture:
        """None takes its label away. Given the label that you last saw, it refuses to replace another."""
        path = f"{model_path(name)}/captures/{segment(capture)}"
        body = {"label": to_label(label)} | ({} if expected is ... else {"expected": to_label(expected)})
        return replies.Capture(**self._api.json("PATCH", path, Body.json(body)))

    def discard_capture(self, name: str, capture: str) -> None:
        self._api.send("DELETE", f"{model_path(name)}/captures/{segment(capture)}")

    def discard_captures(self, name: str) -> None:
        """All of them."""
        self._api.send("DELETE", f"{model_path(name)}/captures")
