"""The job that scores a file or the stored batches."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, groupby

import numpy as np
import pyarrow as pa
from sqlalchemy import insert
from sqlalchemy.orm import Session

from gmat import GMAT
from gmat.inputs import Samples, Timeline
from gmat.records import Array, text_notes
from gmat_app.results import tables
from gmat_app.results.tables import Columns, Repeater
from gmat_app.store import batches, embeddings, jobs, labels, scorings
from gmat_app.store.samples import Place
from gmat_app.store.shards import Piece, Plan, grouped
from gmat_app.store.tables import BatchRow, JobRow, JobStatus, LabelChangeRow, ModelRow, ScoredRow, ScoringRow
from gmat_worker import past, pieces, shards
from gmat_worker.lease import Lease, LeaseLostError


def scoring(lease: Lease, device: str) -> None:
    version = _terms(lease).version
    learner = shards.load(lease, version, device)
    plan = partial(_plan, lease, learner)
    results = shards.spread(lease, score, learner, version, plan, lease.progress(), "scoring")

    def store(session: Session, _: ModelRow, job: JobRow) -> None:
        terms = session.get_one(ScoringRow, job.id)
        columns = Columns(**terms.columns)
        for result in results:
            columns.include(Columns(**result["columns"]))
        terms.columns = columns.model_dump(mode="json")
        notes = [*terms.notes, *chain.from_iterable(result["notes"] for result in results)]
        notes += [
            f"No sample has a column {name!r} to keep." for name in columns.lack(job.params.get("keep", ()))
        ]
        rows, novel = scorings.totals(session, job.id)
        job.result = {"based_on": version, "rows": rows, "novel": novel, "notes": list(dict.fromkeys(notes))}
        jobs.finish(job, JobStatus.SUCCEEDED)

    lease.write(store)


def _terms(lease: Lease) -> ScoringRow:
    if (terms := lease.read(lambda session: session.get(ScoringRow, lease.job.id))) is None:
        raise LeaseLostError
    return terms


def _plan(lease: Lease, learner: GMAT) -> Sequence[Plan]:
    """Of the stored batches, those that were there when the job was submitted."""

    def find(session: Session) -> list[BatchRow]:
        model = session.get(ModelRow, job.model_id)
        return (
            batches.find(session, model, batches.USABLE, BatchRow.created_at <= job.created_at)
            if model
            else []
        )

    job, spec, only = lease.job, learner.space.spec, set(lease.job.params.get("batch", ()))
    is_file = job.params["source"] == "file"
    chunks, rows = (
        pieces.of_file(lease, spec) if is_file else pieces.of_batches(lease, lease.read(find), spec)
    )
    wanted = [chunk for chunk in chunks if not only or chunk.batch_id in only]
    if spec.series:
        return past.plans(lease, spec.series, chunks, wanted, rows)
    return grouped((piece for chunk in wanted for piece in chunk.cut(rows)), rows)


@shards.kind
def score(lease: Lease, learner: GMAT, plan: Plan) -> shards.Done:
    reader, own = pieces.Reader(lease), set(plan.pieces)
    found = {p: part for p in sorted([*own, *plan.context]) if (part := reader.samples(p)) is not None}
    repeater, notes = Repeater(learner.space.spec, lease.job.params), list[str]()
    scored: list[dict[str, object]] = []
    if mine := [piece for piece in found if piece in own]:
        together = Samples.concat([_bare(lease, learner, piece, part) for piece, part in found.items()])
        is_own = np.repeat([piece in own for piece in found], [piece.rows for piece in found])
        answers, start = _answers(learner, together, is_own, _terms(lease).false_alarm_rate, notes, lease), 0
        for batch_id, group in groupby(mine, lambda piece: piece.batch_id):
            here = {piece: found[piece] for piece in group}
            cells = tables.joined(
                list(_of_batch(lease, repeater, here) if batch_id else _of_file(lease, here))
            )
            table = tables.side_by_side(cells, answers.slice(start, len(cells)))
            start += len(cells)
            repeater.columns.note(table)
            place = {"job_id": lease.job.id, "batch_id": batch_id or "", "start": next(iter(here)).start}
            novel = int(table["is_novel"].to_numpy().sum())
            scored.append(place | {"rows": len(table), "novel": novel, "data": tables.pack(table)})

    def store(session: Session) -> None:
        left = batches.stored(session, {piece.batch_id for piece in mine if piece.batch_id}) | {""}
        if rows := [row for row in scored if row["batch_id"] in left]:
            session.execute(insert(ScoredRow), rows)

    return shards.Done(store, {"columns": repeater.columns.model_dump(mode="json"), "notes": notes})


def _places(piece: Piece) -> list[str]:
    return [f"{piece.batch_id}:{row}" for row in range(piece.start, piece.stop)]


def _bare(lease: Lease, learner: GMAT, piece: Piece, part: Samples) -> Samples:
    bare = Samples(kind=part.kind, data=part.data, levels=part.levels)
    if piece.batch_id and learner.space.spec.backbone:
        return replace(bare, ids=_places(piece), lookup=embeddings.lookup(lease.read))
    return bare


def _answers(
    learner: GMAT, samples: Samples, is_own: Array, rate: float, notes: list[str], lease: Lease
) -> pa.Table:
    """For the rows that are the shard's own, in order. A series goes by time, each block with its lead-in."""
    placer, series = learner.placer, learner.space.spec.series
    order = Timeline.of(samples.data, series).order if series else np.arange(len(samples))
    reach = series.reach if series else 0
    size, blocks, rows = max(placer.rows_at_once, 2 * reach), [], []
    for start in range(0, len(order), size):
        lease.check()
        lead, block = min(start, reach), order[start : start + size]
        if is_own[block].any():
            at = order[start - lead : start + size] if series else slice(start, start + size)
            assigned = placer.place(samples.take(at), rate).assigned
            counts = text_notes(chain.from_iterable(filter(None, assigned.marks)), len(assigned.marks))
            notes += [note for note in assigned.notes if note not in (*notes, *counts)]
            blocks.append(tables.answers(assigned).slice(lead).filter(is_own[block]))
            rows.append(block[is_own[block]])
    table = tables.joined(blocks).take(np.concatenate(rows).argsort()) if series else tables.joined(blocks)
    return table if series or table["marks"].null_count < len(table) else table.drop_columns("marks")


def _of_file(lease: Lease, found: dict[Piece, Samples]) -> Iterator[pa.Table]:
    for piece in found:
        data = lease.read(partial(scorings.read_cells, job_id=lease.job.id, start=piece.chunk))
        if data is None:
            raise LeaseLostError
        yield tables.unpack(data).slice(piece.in_chunk.start, piece.rows)


def _of_batch(lease: Lease, repeater: Repeater, found: dict[Piece, Samples]) -> Iterator[pa.Table]:
    first, last = min(found), max(found)

    def look(session: Session) -> labels.Answers:
        if (model := session.get(ModelRow, lease.job.model_id)) is None:
            raise LeaseLostError
        among = LabelChangeRow.batch_id == first.batch_id, LabelChangeRow.row.between(first.start, last.stop)
        return labels.answers(session, model, *among)

    changed = lease.read(look).labels
    for piece, part in found.items():
        rows = range(piece.start, piece.stop)
        if changed:
            places = [Place(str(piece.batch_id), row) for row in rows]
            part = replace(part, labels=labels.current(part.labels, places, changed))
        columns = part.data.columns if part.kind == "table" else {}
        cells = {name: column.tolist() for name, column in columns.items() if repeater.wants(name)}
        ours = {
            "row": np.array(rows),
            "id": part.ids or _places(piece),
            "batch": [piece.batch_id] * len(rows),
        }
        yield repeater.table(part, cells, cells, **ours)
