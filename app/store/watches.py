"""Which models' counts have changed since surges and fades were last sought, and what was known by then."""

from datetime import datetime

from pydantic import BaseModel
from sqlalchemy import select
from sqlalchemy.orm import Session

from gmat_app.signals.shifts import Type
from gmat_app.store.tables import ModelRow, WatchRow, now

HOUR = 3600  # seconds


class State(BaseModel):
    """Hours count from 1970, by the samples' time. The keys are prototypes."""

    hour: int | None = None  # the last that was judged
    later: tuple[int, int] = (0, 0)  # the hours with samples from that one on, and those samples
    closely: int = 0  # the last in which neighbourhoods were judged
    prototypes: list[int] = []  # the current ones, by then
    episodes: dict[Type, dict[int, int]] = {"kind_surged": {}, "kind_faded": {}}
    since: dict[int, int] = {}  # where a history begins later than the counts do
    yielded: dict[int, int] = {}  # when one last lost samples to a bud, and kept their past counts
    holes: list[int] = []  # hours that a deletion took only some samples from


def touch(session: Session, model: ModelRow) -> WatchRow:
    """Have a worker look at a locked model's counts."""
    if (watch := session.get(WatchRow, model.id)) is None:
        session.add(watch := WatchRow(model_id=model.id, changes=0, state={}))
    watch.due, watch.changes = watch.due or now(), watch.changes + 1
    return watch


def is_due(session: Session, model: ModelRow, by: datetime) -> bool:
    """Whether a change from before that time is still to be judged."""
    due = session.scalar(select(WatchRow.due).filter_by(model_id=model.id))
    return due is not None and due <= by


def note_young(session: Session, model: ModelRow, prototypes: list[int]) -> None:
    """They are new in the stream, so the few earlier samples that they may get are no history."""
    state = State(**(watch := touch(session, model)).state)
    if state.hour is not None:
        state.since |= dict.fromkeys(prototypes, state.hour)
        watch.state = state.model_dump(mode="json")
