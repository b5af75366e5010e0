"""Seeks surges and fades in the models whose counts have changed, once their samples are placed."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from gmat import GMAT
from gmat.records import Array
from gmat_app.housekeeping import carrying_on
from gmat_app.signals import neighbourhoods, shifts
from gmat_app.signals.rhythm import DAY, WEEK
from gmat_app.signals.shifts import REACH, Shift
from gmat_app.store import emerging, events, models, placements, similar, volumes
from gmat_app.store.database import Database
from gmat_app.store.lineage import Lineage
from gmat_app.store.tables import PRESENT, BatchRow, EpochRow, ModelRow, PlacingRow, WatchRow, now
from gmat_app.store.watches import HOUR, State

RETRY_SECONDS = 30
FIRST_HOURS, MOST_HOURS = 2 * WEEK, 9 * WEEK  # that one look judges: the first one, and a later one
GROWN = 1.25  # times as many samples, for an hour to be judged again
CLOSE_ROWS, CLOSE_HOURS, CLOSE_EVERY = 15_000, 6 * WEEK, 12  # neighbourhoods: the most, and the hours between
STORED = 0.9  # of the last two weeks' samples, or the stored ones aren't the traffic
SHARED = 0.2  # of a neighbourhood's recent samples, for a prototype to be in its episode
HELD = 2 * DAY  # for so long after it
GROUPED = 3  # members of an emerging group in a neighbourhood, for it to be that group

# Batches that came later don't hold a model up, or a busy stream would never be judged.
_DUE = (
    select(ModelRow.id)
    .join(WatchRow)
    .where(WatchRow.due <= PRESENT, ModelRow.active_version.is_not(None))
    .where(~placements.behind(or_(BatchRow.created_at <= WatchRow.due, BatchRow.unplaced_from > 0)))
)


def turn(db: Database, load: Callable[[str, int], GMAT]) -> bool:
    """One look at each model that is due. False if there is none."""
    with db.read() as session:
        due = session.scalars(_DUE).all()
    for model_id in due:
        look, began = None, now()
        with carrying_on("Seeking surges"), db.read() as session:
            if session.scalar(_DUE.where(ModelRow.id == model_id)) is None:
                continue
            look = Look(session, session.get_one(ModelRow, model_id), load).take()
        with db.write() as session:
            if model := models.lock(session, model_id):
                _store(session, model, look, began)
    return bool(due)


def _store(session: Session, model: ModelRow, look: "Look | None", began: datetime) -> None:
    watch = session.get_one(WatchRow, model.id)
    if look is None:
        watch.due = now() + timedelta(seconds=RETRY_SECONDS)
    elif (watch.state, model.active_version) == look.basis:  # or another worker, or an erasure, came first
        watch.state = look.state.model_dump(mode="json")
        watch.due = None if watch.changes == look.changes else began
        for shift, is_whole in sorted(look.found, key=lambda each: each[0].end):
            summary, data = _told(shift, is_whole)
            last_hour = (shift.end - 1) * HOUR
            events.add(session, model, shift.type, summary, data, prototype=shift.kind, time=last_hour)


def _told(shift: Shift, is_whole: bool) -> tuple[str, dict[str, Any]]:
    hours, verb = shift.end - shift.start, shift.type.removeprefix("kind_")
    during = "an hour" if hours == 1 else f"{hours} hours" if hours <= DAY else f"{round(hours / DAY)} days"
    summary = (
        f"{events.KIND if is_whole else f'A topic in {events.KIND}'} {verb}: "
        f"{shift.count:,} samples in {during}, where about {shift.expected:,.0f} were expected."
    )
    start, end = (datetime.fromtimestamp(hour * HOUR, UTC) for hour in (shift.start, shift.end))
    ratio = round(shift.count / max(shift.expected, 0.1), 2)
    sizes = {"count": shift.count, "expected": round(shift.expected, 1), "ratio": ratio}
    return summary, {"start": start, "end": end, **sizes, "whole": is_whole}


class Look:
    """Judges the hours since the last look, from one snapshot of the database."""

    def __init__(self, session: Session, model: ModelRow, load: Callable[[str, int], GMAT]) -> None:
        watch = session.get_one(WatchRow, model.id)
        self._session, self._model, self._load = session, model, load
        self.basis, self.changes = (watch.state, model.active_version), watch.changes
        self.state = State(**watch.state)
        self.found: list[tuple[Shift, bool]] = []  # in prototypes and hours since 1970; False for a part

    def take(self) -> "Look":
        session, model, state = self._session, self._model, self.state
        if state.hour is not None:
            hours, rows = volumes.later(session, model, state.hour)
            if hours == state.later[0] and 0 < rows < GROWN * state.later[1]:
                return self
        if (clock := volumes.clock(session, model)) is None:
            return self
        first = clock - FIRST_HOURS if state.hour is None else min(max(state.hour, clock - MOST_HOURS), clock)
        self._lineage = Lineage(session, model)
        self._follow(self._lineage, first)
        self._groups = emerging.of(session, model, model.active_version)
        hours_read = range((first - REACH) // DAY * DAY, clock + 1)
        table = volumes.table(session, model, hours_read, state.prototypes, self._lineage.today)
        found = [(shift, True) for shift in self._of_prototypes(table, hours_read, first)]
        if abs(clock - state.closely) >= CLOSE_EVERY:
            found += [(shift, False) for shift in self._of_neighbourhoods(table.sum(1), hours_read, first)]
            state.closely = clock
        # The samples of an emerging group swell the prototype that has them, and were reported already.
        hosts = {group.nearest for group in self._groups if group.status == "emerging"}
        self.found = [
            (shift, whole)
            for shift, whole in found
            if not (whole and shift.type == "kind_surged" and shift.kind in hosts)
            and not (shift.type == "kind_faded" and shift.kind in state.yielded)
        ]
        state.hour, state.later = clock, volumes.later(session, model, clock)
        return self

    def _follow(self, lineage: Lineage, hour: int) -> None:
        """Carry the state over to the active version's prototypes."""
        state, placing = self.state, self._session.get_one(PlacingRow, self._model.id)
        current = sorted(node.id for node in lineage.nodes.values() if not node.replaced_by)
        # Only stored samples can be placed again. The others' counts stay where they were.
        is_frozen = any(placing.dates.get(source) for source in ("recorded", "expired"))
        for new in set(current) - set(state.prototypes) if state.prototypes else ():
            before = [old for old in state.prototypes if new in lineage.covered_by(old)]
            parent = lineage.nodes[new].parent
            before = before or ([] if parent is None else [parent])
            for known in (*state.episodes.values(), state.since):
                if hours := [known[old] for old in before if old in known]:
                    known.setdefault(new, max(hours))
            is_merger = len(before) > 1 and all(lineage.stand_ins.get(old) == new for old in before)
            if is_frozen and not is_merger:
                state.since[new] = hour
                donors = [] if before else [parent, self._nearest(new, placing)]
                state.yielded |= {donor: hour for donor in donors if donor is not None}
        for going in state.episodes.values():  # a rollback gives a bud's samples back
            gone = (going.keys() & lineage.stand_ins.keys()) & set(state.prototypes)
            going |= {lineage.stand_ins[old]: going[old] for old in gone}
        for known in (*state.episodes.values(), state.since, state.yielded):
            for kind in [kind for kind, at in known.items() if at < hour - REACH]:
                del known[kind]
        state.prototypes = current

    def _nearest(self, prototype: int, placing: PlacingRow) -> int | None:
        """Of the earlier prototypes, by their means."""
        epoch = self._session.get(EpochRow, (self._model.id, placing.epoch))
        if epoch is None:
            return None
        means = dict(
            zip(
                epoch.prototypes,
                np.frombuffer(epoch.means, "<f8").reshape(len(epoch.prototypes), -1),
                strict=True,
            )
        )
        earlier = means.keys() & self.state.prototypes if prototype in means else ()
        return min(earlier, key=lambda old: np.linalg.norm(means[old] - means[prototype]), default=None)

    def _counted(self, hours: range) -> Array:
        return ~np.isin(hours, self.state.holes)

    def _of_prototypes(self, table: Array, hours: range, first: int) -> Iterator[Shift]:
        state, start = self.state, hours.start
        since = [state.since.get(prototype, start) - start for prototype in state.prototypes]
        counts = shifts.Counts(table * self._counted(hours)[:, None], np.array([*since, len(hours)]))
        column = {prototype: k for k, prototype in enumerate(state.prototypes)}
        going = {
            sort: {column[p]: of.pop(p) - start for p in of.keys() & column}  # a retired one's may come back
            for sort, of in state.episodes.items()
        }
        for shift in shifts.shifts(counts, range(first - start, len(hours)), going):
            yield _dated(shift, state.prototypes[shift.kind], start)
        for sort, of in going.items():
            state.episodes[sort] |= {state.prototypes[k]: at + start for k, at in of.items()}

    def _of_neighbourhoods(self, totals: Array, hours: range, first: int) -> Iterator[Shift]:
        """Among the stored samples of the last weeks, if so few came that they can all be read."""
        session, model, state = self._session, self._model, self.state
        length = min(int(totals[::-1].cumsum().searchsorted(CLOSE_ROWS, "right")), CLOSE_HOURS + DAY)
        hours = range(-((length - hours.stop) // DAY) * DAY, hours.stop)
        parts = list(volumes.uploaded(session, model, hours)) if len(hours) >= 2 * WEEK else []
        places = [place for some, _ in parts for place in some]
        assert model.active_version is not None
        if not places or (model.input or {}).get("series"):  # whose rows come in runs
            return
        rows = np.concatenate([placed for _, placed in parts])
        if (rows["time"] >= (hours.stop - 2 * WEEK) * HOUR).sum() < STORED * totals[-2 * WEEK :].sum():
            return
        x = similar.embed(session, self._load(model.id, model.active_version), places)
        hour, owner = (rows["time"] // HOUR).astype(int) - hours.start, self._lineage.today(rows["prototype"])
        judged = max(min(first, state.closely or first) - hours.start, 0)
        ends = [*range(judged // DAY * DAY + 2 * DAY, len(hours) - CLOSE_EVERY, DAY), len(hours)]
        members = {name for group in self._groups for name in group.members}
        is_member = np.array([str(place) in members for place in places])
        going = state.episodes["kind_surged"]
        for surge in neighbourhoods.surges(x, hour, len(state.prototypes), ends, self._counted(hours)):
            shift = surge.shift
            lately = surge.rows[(hour[surge.rows] >= shift.start) & (hour[surge.rows] < shift.end)]
            ids, counts = np.unique(owner[lately], return_counts=True)
            shift = _dated(shift, int(ids[counts.argmax()]), hours.start)
            if is_member[surge.rows].sum() >= GROUPED or shift.kind in state.since:
                continue
            sharing = {shift.kind, *ids[counts >= SHARED * len(lately)].tolist()}
            if not sharing & going.keys():
                yield shift
            going |= dict.fromkeys(sharing, shift.end + HELD)


def _dated(shift: Shift, prototype: int, start: int) -> Shift:
    return replace(shift, kind=prototype, start=start + shift.start, end=start + shift.end)
