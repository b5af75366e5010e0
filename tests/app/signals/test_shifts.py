"""Surges and fades in made-up counts."""

import numpy as np
import pytest

from gmat_app.signals.rhythm import DAY, WEEK
from gmat_app.signals.shifts import RULES, Counts, shifts

HOURS, START = np.arange(5 * WEEK), 4 * WEEK
SURGE = slice(START + DAY, START + 4 * DAY)
DESK, FIREHOSE = 100 / DAY, 100_000  # samples an hour


def rates(volume):
    """Six kinds. Kind 1 comes at weekends, kind 2 at night, and kind 3 mostly on one morning a week."""
    hour, weekday = HOURS % DAY, HOURS // DAY % 7
    traffic = (1 + 0.8 * np.sin(hour / DAY * 2 * np.pi)) * np.array([1.6, 1.1, 1, 1, 1, 0.7, 0.6])[weekday]
    mix = np.ones((len(HOURS), 6)) * [2, 1, 1, 1, 3, 4]
    mix[weekday >= 5, 1] *= 4
    mix[hour > 18, 2] *= 5
    mix[(weekday == 0) & (hour < 4), 3] *= 10
    return volume * traffic[:, None] * mix / mix.mean(0).sum()


def found(rate, *, scatter=0.0, step=WEEK, seed=0):
    rng = np.random.default_rng(seed)
    counts = rng.poisson(rate * rng.lognormal(0, scatter, (len(rate) // DAY, rate.shape[1])).repeat(DAY, 0))
    episodes = {sort: {} for sort in RULES}
    return [
        shift
        for at in range(START, len(rate), step)
        for shift in shifts(Counts(counts[: at + step], np.zeros(6, int)), range(at, at + step), episodes)
    ]


def told(rate, **options):
    return [(shift.type, shift.kind) for shift in found(rate, **options)]


@pytest.mark.parametrize("volume", [DESK, FIREHOSE])
class TestAtAnyVolume:
    def test_rhythms_and_scatter_are_no_news(self, volume):
        assert told(rates(volume)) == told(rates(volume), scatter=0.35) == []

    @pytest.mark.parametrize("factor", [0, 0.3, 3])
    def test_nor_is_a_change_in_all_traffic(self, volume, factor):
        rate = rates(volume)
        rate[SURGE] *= factor
        assert told(rate) == []

    @pytest.mark.parametrize("kind", [0, 5])
    def test_a_surge_is_one_event_even_after_an_earlier_one(self, volume, kind):
        rate = rates(volume)
        rate[SURGE, kind] *= 3
        rate[2 * WEEK + DAY : 2 * WEEK + 4 * DAY, kind] *= 5
        (shift,) = found(rate)
        assert (shift.type, shift.kind) == ("kind_surged", kind)
        assert SURGE.start < shift.end <= SURGE.start + (2 * DAY if volume == DESK else 1)

    def test_a_fade_is_one_event_through_a_silence(self, volume):
        rate = rates(volume)
        rate[START:, 5] = 0
        rate[START + 3 * DAY : START + 5 * DAY] = 0
        assert told(rate) == [("kind_faded", 5)]

    def test_a_young_kind_has_no_history_to_surge_from(self, volume):
        rate = rates(volume)
        rate[:, 0] *= np.clip((HOURS - START + 2 * DAY) / DAY, 0, 3)
        assert told(rate) == []


def test_a_source_that_is_a_day_late_has_not_faded():
    rate = rates(FIREHOSE)
    rate[-DAY:, 5] = 0
    assert told(rate) == []


def test_a_replay_gives_the_events_of_a_live_stream():
    rate = rates(DESK)
    rate[SURGE, 0] *= 3
    rate[START:, 4] = 0
    assert len(live := found(rate, step=6)) == 2 and live == found(rate)
