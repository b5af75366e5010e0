"""Events made to order, and a receiver on loopback to send them to."""

from typing import Any

from gmat_app.store import events, models
from gmat_app.store.database import Database


def announce(
    db: Database, count: int = 1, *, name: str = "m", type: Any = "kind_emerging", **more: Any
) -> list[str]:
    """Add events in one transaction. Returns their ids."""
    with db.write() as session:
        model = models.get(session, name, lock=True)
        summary = f"{events.KIND if 'prototype' in more else 'The model'} did something."
        added = [events.add(session, model, type, summary, {}, **more) for _ in range(count)]
        return [event.id for event in added if event]
