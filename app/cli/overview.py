"""Gathers a model's Overview through the API, as one HTML file to send to someone."""

from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Literal

from pydantic_core import to_jsonable_python

if TYPE_CHECKING:
    from gmat.client import Client

EVENTS = 30
NEWS = ("kind_emerging", "kind_added", "kind_surged", "kind_faded", "version_held", "job_failed")
SAMPLED, SAMPLES = 10, 3  # so many prototypes, and as many incidents, show so many samples each
# Each covers the periods that the console's calendar.js shows at once.
REACH: dict[Literal["hour", "day", "week"], timedelta] = {
    "hour": timedelta(hours=73),
    "day": timedelta(days=43),
    "week": timedelta(weeks=27),
}


def overview_page(client: "Client", name: str, *, zone: str, with_samples: bool) -> str:
    from gmat_app.console.standalone import page

    model, now = client.model(name), datetime.now(UTC)
    activity = _activity(client, name, zone, now)
    prototypes, events = client.prototypes(name), client.events(name, types=NEWS, limit=EVENTS)
    incidents = client.incidents(name, status="open") if (model.input or {}).get("series") else None
    # A group is so small that its name may quote its samples.
    hidden = None if with_samples else {"examples", "suggested_name"}
    data = {
        "model": model.model_dump(include={"name", "input", "prototypes", "active_version"}),
        "zone": zone,
        "written_at": now,
        "prototypes": [
            each.model_dump(include={"id", "name", "suggested_name", "label"}) for each in prototypes
        ],
        "events": [each.model_dump(include={"id", "type", "time", "summary"}) for each in events],
        "groups": [each.model_dump(exclude=hidden) for each in client.emerging(name)],
        "incidents": incidents,
        "samples": _samples(client, name, prototypes, events, incidents or []) if with_samples else None,
        **activity,
    }
    return page(f"{name}: overview", "written.js", to_jsonable_python(data))


def _activity(client: "Client", name: str, zone: str, now: datetime) -> dict[str, Any]:
    """Up to the latest sample. Those dated after tomorrow count only if there are no others."""
    end: datetime | None = now + timedelta(days=1)
    if not (weeks := client.activity(name, step="week", end=end, zone=zone)):
        weeks, end = client.activity(name, step="week", zone=zone, wait=0), None
    state = {"behind": weeks.behind, "stalled": weeks.stalled}
    if not weeks:
        return state | {"activity": {step: [] for step in REACH}}
    counts = {
        step: client.activity(name, step=step, start=weeks[-1].start - reach, end=end, zone=zone, wait=0)
        for step, reach in REACH.items()
    }
    latest = max(each.start for each in (*counts["hour"], weeks[-1]))
    return state | {
        "first": next(
            (each.start for each in counts["day"] if weeks[0].start == weeks[-1].start), weeks[0].start
        ),
        "latest": latest,
        "activity": {
            step: [each for each in counts[step] if each.start >= latest - REACH[step]] for step in REACH
        },
    }


def _samples(
    client: "Client", name: str, prototypes: list[Any], events: list[Any], incidents: list[Any]
) -> list[Any]:
    """Of the open incidents, the prototypes in the news, and then the largest."""
    largest = [each.id for each in sorted(prototypes, key=lambda each: -each.support)]
    in_the_news = [
        event.prototype for event in events if event.type.startswith("kind") and event.prototype in largest
    ]
    sections = [
        (
            {"incident": {"entity": each.entity}},
            client.members(name, entity=each.entity, start=each.start, novel=True, limit=SAMPLES, wait=0),
        )
        for each in incidents[:SAMPLED]
    ] + [
        ({"prototype": each}, client.members(name, each, limit=SAMPLES, wait=0))
        for each in list(dict.fromkeys(in_the_news + largest))[:SAMPLED]
    ]
    shown = {"sample", "time", "meta"}
    return [
        about | {"members": [each.model_dump(include=shown) for each in found]} for about, found in sections
    ]
