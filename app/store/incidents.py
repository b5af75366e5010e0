"""A series' incidents. Each entity's last rows are kept as times and flags, so any process can go on."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

import numpy as np
from sqlalchemy import delete, or_, select
from sqlalchemy.orm import Session

from gmat.records import Array
from gmat_app.signals import runs
from gmat_app.signals.runs import Run, Stretch
from gmat_app.store import events
from gmat_app.store.database import in_groups
from gmat_app.store.tables import BatchRow, EventRow, IncidentRow, ModelRow, TailRow, new_id, now

MAX_ENTITIES = 100_000  # past this many, the tails of those that have been silent longest go
NAMED = 3  # fields, in a summary

News = list[tuple[float, events.EventType, dict[str, Any]]]


def digest(model: ModelRow, entity: str | None) -> bytes:
    return hashlib.sha256(f"{model.id}:{entity!r}".encode()).digest()[:16]


def add(session: Session, model: ModelRow, stretches: Iterable[Stretch]) -> None:
    """Open, prolong and close incidents, and write their events. For a locked model."""
    by_entity = defaultdict(list)
    for stretch in stretches:
        by_entity[digest(model, stretch.entity)].append(stretch)
    if not by_entity:
        return
    query, news = select(TailRow).filter_by(model_id=model.id), News()
    found = (session.scalars(query.where(TailRow.digest.in_(group))) for group in in_groups(by_entity))
    tails = {tail.digest: tail for group in found for tail in group}
    for key, parts in by_entity.items():
        tail = tails.get(key) or TailRow(model_id=model.id, digest=key, rows=b"", faults=[])
        news += _follow(session, tail, parts)
        session.add(tail)
    if len(tails) < len(by_entity):
        silent = query.with_only_columns(TailRow.digest).order_by(TailRow.seen_at.desc()).offset(MAX_ENTITIES)
        session.execute(delete(TailRow).filter_by(model_id=model.id).where(TailRow.digest.in_(silent)))
    for time, sort, data in sorted(news, key=lambda each: each[0]):
        events.add(session, model, sort, _summary(sort, data), data, time=time, once=data["incident"])


def _follow(session: Session, tail: TailRow, parts: list[Stretch]) -> News:
    entity, span, kept = parts[0].entity, parts[0].span, np.frombuffer(tail.rows, runs.ROW)
    rows = runs.merged(kept, np.concatenate([part.rows for part in parts]))
    faults = dict(tail.faults) | {time: names for part in parts for time, names in part.faults.items()}
    news = News()
    found = list(runs.runs(rows, span))
    known = _known(session, tail, rows) if found or not len(kept) else []
    for incident in known:  # of rows that are older than the tail, it has seen all that it will count
        seen = (rows["time"] >= incident.start) & (rows["time"] <= incident.last_novel)
        seen &= (rows["time"] < kept["time"].min(initial=np.inf)) & (rows["state"] == runs.NOVEL)
        rows["state"][seen] = runs.COUNTED
    for run in found:
        first, last = rows["time"][run.at[[0, -1]]].tolist()
        mine = [each for each in known if each.start <= last and first <= each.last_novel]
        if mine:
            _prolong(mine[-1], rows, run, faults)
        elif run.confirmed is not None:
            batch_id = next(
                (part.batch_id for part in parts if run.confirmed in part.rows["time"]), parts[-1].batch_id
            )
            whose = {"model_id": tail.model_id, "batch_id": batch_id, "digest": tail.digest, "entity": entity}
            mine = [IncidentRow(id=new_id(), start=first, last_novel=last, novel_rows=0, blame={}, **whose)]
            _prolong(mine[0], rows, run, faults)
            mine[0].is_open = True
            session.add(mine[0])
            news.append((run.confirmed, "incident_opened", _facts(mine[0], "start")))
        for incident in mine:
            if incident.is_open and run.ended is not None and incident.last_novel <= last:
                news.append(_closed(incident, run.ended))
    for incident in known:  # its rows have left the tail, which was dropped or is of a later time
        after = rows["time"][rows["time"] > incident.last_novel]
        if incident.is_open and len(after) >= runs.TAIL * span:
            news.append(_closed(incident, float(after[runs.QUIET * span - 1])))
    rows = rows[-runs.TAIL * span :]
    waiting = set(rows["time"][rows["state"] == runs.NOVEL].tolist())
    tail.rows, tail.seen_at = rows.tobytes(), now()
    tail.faults = [[time, names] for time, names in faults.items() if time in waiting]
    return news


def _known(session: Session, tail: TailRow, rows: Array) -> list[IncidentRow]:
    first, last = rows["time"][[0, -1]].tolist()
    query = select(IncidentRow).where(IncidentRow.digest == tail.digest, IncidentRow.start <= last)
    query = query.where(or_(IncidentRow.is_open, IncidentRow.last_novel >= first))
    return list(session.scalars(query.order_by(IncidentRow.start)))


def _prolong(incident: IncidentRow, rows: Array, run: Run, faults: dict[float, list[str]]) -> None:
    fresh = run.at[rows["state"][run.at] == runs.NOVEL]
    rows["state"][fresh], times = runs.COUNTED, rows["time"][fresh].tolist()
    explained, blame = [faults[time] for time in times if time in faults], Counter[str](incident.blame)
    for names in explained:  # each stands for its share of the rows, and its first field counts most
        blame.update({name: len(times) / len(explained) / rank for rank, name in enumerate(names, 1)})
    incident.start, incident.last_novel = min([incident.start, *times]), max([incident.last_novel, *times])
    incident.novel_rows, incident.blame = incident.novel_rows + len(times), dict(blame)


def _closed(incident: IncidentRow, time: float) -> tuple[float, events.EventType, dict[str, Any]]:
    incident.is_open = False
    return time, "incident_closed", _facts(incident, "start", "end", "novel_rows")


def show(incident: IncidentRow) -> dict[str, Any]:
    start, last = (datetime.fromtimestamp(time, UTC) for time in (incident.start, incident.last_novel))
    return {
        "id": incident.id,
        "entity": incident.entity,
        "status": "open" if incident.is_open else "closed",
        "start": start,
        "end": None if incident.is_open else last,
        "last_novel": last,
        "novel_rows": incident.novel_rows,
        "fields": runs.at_fault(incident.blame),
    }


def _facts(incident: IncidentRow, *more: str) -> dict[str, Any]:
    shown = show(incident)
    return {"incident": incident.id} | {name: shown[name] for name in ("entity", "fields", *more)}


def _summary(sort: events.EventType, data: dict[str, Any]) -> str:
    where = "" if data["entity"] is None else f" on {data['entity'][:100]}"
    what = "opened" if sort == "incident_opened" else "closed"
    after = f" after {data['novel_rows']:,} novel rows" if "novel_rows" in data else ""
    fields = f" At fault: {', '.join(data['fields'][:NAMED])}." if data["fields"] else ""
    return f"An incident {what}{where}{after}.{fields}"


def erase(session: Session, model: ModelRow, batch: BatchRow) -> None:
    """Those that the batch opened, with their events: they name its entities."""
    opened = select(IncidentRow.id).filter_by(batch_id=batch.id)
    entities = opened.with_only_columns(IncidentRow.digest)
    session.execute(delete(EventRow).where(EventRow.model_id == model.id, EventRow.once.in_(opened)))
    session.execute(delete(TailRow).where(TailRow.model_id == model.id, TailRow.digest.in_(entities)))
    session.execute(delete(IncidentRow).filter_by(batch_id=batch.id))
