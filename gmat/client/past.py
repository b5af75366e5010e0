"""The rows of a series that were sent before, since the service keeps none between requests."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from gmat.inputs import InputSpec, Samples, Series, conform
from gmat.inputs.series import instant_and_clock
from gmat.inputs.timeline import entities

Row = dict[str, Any]

MAX_ENTITIES = 10_000  # past this many, the one that has been silent longest is forgotten


class Past:
    """For any other model than a series, it holds nothing. `spec` is called once, when it is first needed."""

    def __init__(self, spec: Callable[[], InputSpec | None]) -> None:
        self._spec = spec
        self.is_wanted = (
            False  # by the caller, so even a file is read here, to bring its past or to leave one
        )
        self._rows: dict[str | None, list[tuple[float, Row]]] = {}

    @cached_property
    def spec(self) -> InputSpec | None:
        return self._spec()

    def before(self, samples: Samples) -> list[Row]:
        """The rows that these samples' answers depend on. One that is among them isn't sent twice."""
        if not self._rows or not (series := self._series(samples)):
            return []
        earlier = []
        for entity, new in self._by_entity(samples, series).items():
            first, last = min(time for time, _ in new), max(time for time, _ in new)
            sent = {tuple(row.values()) for _, row in new}
            kept = sorted(self._rows.get(entity, ()), key=lambda each: each[0])
            kept = [(time, row) for time, row in kept if time <= last and tuple(row.values()) not in sent]
            earlier += [row for time, row in kept if time <= first][-series.reach :]
            earlier += [row for time, row in kept if time > first]
        return earlier

    def add(self, samples: Samples) -> None:
        """Keep these, and enough of those that came before for the next row and for a late one.

        Arrival decides, not time, so a clock that is put back or a wild time is soon forgotten.
        """
        if not (series := self._series(samples)):
            return
        for entity, new in self._by_entity(samples, series).items():
            sent = {tuple(row.values()) for _, row in new}
            old = self._rows.pop(entity, [])
            others = [each for each in old if tuple(each[1].values()) not in sent]
            is_repeat = len(old) - len(others) >= len(new)
            self._rows[entity] = old if is_repeat else others[-2 * series.reach :] + new
        for entity in list(self._rows)[:-MAX_ENTITIES] if len(self._rows) > MAX_ENTITIES else ():
            del self._rows[entity]

    def _series(self, samples: Samples) -> Series | None:
        return self.spec.series if samples.kind == "table" and self.spec else None

    def _by_entity(self, samples: Samples, series: Series) -> dict[str | None, list[tuple[float, Row]]]:
        """The rows that have a time, each with its instant, from the earliest on."""
        assert self.spec is not None
        samples, found = conform(samples, self.spec), dict[str | None, list[tuple[float, Row]]]()
        for number, entity in enumerate(entities(samples.data, series)):
            if (row := samples.to_json(number))[series.time] is not None:
                found.setdefault(entity, []).append((instant_and_clock(row[series.time])[0], row))
        return {entity: sorted(rows, key=lambda each: each[0]) for entity, rows in found.items()}
