"""What scoring keeps, when a model asks it to."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from gmat_app.serving import capture
from gmat_app.serving.capture import choose
from tests.harness.api import blobs, eventually
from tests.harness.scoring import fitted, metric, publish

FAMILIAR, STRANGE = blobs(0, 1, rows=200, seed=1)[0], blobs(5, rows=10)[0]


def captured(api):
    return api.items("/v1/models/m/captures", limit=1000)


def opt_in(api, **settings):
    api.call("PATCH", "/v1/models/m", {"settings": {"capture": True, **settings}})


@settings(max_examples=50, deadline=None, derandomize=True)
@given(st.integers(1, 400), st.integers(1, 50), st.integers(0, 1000))
def test_the_two_sorts_are_bounded_apart_and_miss_nothing_stranger(rows, limit, seed):
    rng = np.random.default_rng(seed)
    score = rng.exponential(size=rows)
    fair, strange = choose(score, score > 2, limit, rng)
    assert len(fair) == min(rows, limit)
    assert len(strange) <= limit
    assert not set(fair) & set(strange)
    left = np.delete(score, [*fair, *strange])
    assert left.max(initial=0) <= score[strange].min(initial=np.inf)
    assert len(strange) == limit or not (left > 2).any()


def test_the_fair_sample_keeps_its_tail():
    rng = np.random.default_rng(0)
    score = np.arange(10_000.0)
    fair, _ = choose(score, score >= 9000, 2000, rng)
    assert 0.08 < np.mean(fair >= 9000) < 0.12


def test_nothing_is_kept_unless_the_active_version_of_an_opted_in_model_assigns_it(api):
    publish(api, fitted(0, 1))
    publish(api, fitted(0, 1, 2))
    api.assign(STRANGE)
    opt_in(api)
    api.assign(STRANGE, version=1)
    api.assign(STRANGE, capture=False)
    api.call("POST", "/v1/models/m/explain", {"samples": STRANGE})
    api.call("POST", "/v1/models/m/assign", {"samples": FAMILIAR[:1], "labels": ["planted"]})
    (kept,) = eventually(lambda: captured(api))
    assert (kept["sample"], kept["label"], kept["version"]) == (FAMILIAR[0], None, 2)


def test_the_strangest_and_a_fair_sample_are_stored_apart(api):
    publish(api, fitted(0, 1))
    opt_in(api, capture_limit=30)
    api.assign(FAMILIAR + STRANGE)
    eventually(lambda: metric(api, "gmat_captured_rows_total", sort="strange"))
    kept = captured(api)
    assert sorted(row["fair"] for row in kept) == [False] * 30 + [True] * 30
    assert all(sample in [row["sample"] for row in kept] for sample in STRANGE)


def test_a_full_buffer_drops_samples_but_not_requests(api, monkeypatch):
    publish(api, fitted(0, 1))
    opt_in(api)
    with monkeypatch.context() as patch:
        patch.setattr(capture, "BUFFER_BYTES", 0)
        assert len(api.assign(STRANGE)["results"]) == 10
    api.assign(FAMILIAR[:1])
    assert len(eventually(lambda: captured(api))) == 1
