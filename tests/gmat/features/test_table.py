import json

import numpy as np
import pandas as pd
import pytest

from gmat.constants import DEFAULTS
from gmat.features.base import Comparison
from gmat.features.table import TableSpace
from gmat.inputs import as_samples, conform, infer_spec

RANDOM = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "pressure": RANDOM.normal(2.3, 0.15, 200),
        "huge": RANDOM.normal(1e9, 1, 200),
        "tiny": RANDOM.normal(1e-6, 1e-8, 200),
        "faults": RANDOM.integers(0, 3, 200),
        "on": RANDOM.random(200) < 0.5,
        "site": RANDOM.choice(["north", "south"], 200),
    }
)
SPEC = infer_spec(as_samples(FRAME))


def table(frame):
    return conform(as_samples(frame), SPEC)


SPACE = TableSpace.fit(SPEC, DEFAULTS, table(FRAME))


def test_features_have_one_scale_and_decode_to_the_users_units():
    features = SPACE.features(table(FRAME))
    np.testing.assert_allclose(features[:, :3].std(axis=0), 1, atol=0.1)
    pd.testing.assert_frame_equal(
        pd.DataFrame(SPACE.decode(features)), FRAME, check_dtype=False, rtol=1e-14, atol=0
    )


def test_a_wild_value_does_not_flatten_its_column():
    wild = FRAME.assign(pressure=[1e30, *FRAME.pressure[1:]])
    features = TableSpace.fit(SPEC, DEFAULTS, table(wild)).features(table(wild))
    assert features[1:, 0].std() == pytest.approx(1, abs=0.1)
    assert np.isfinite(features.astype(np.float32) ** 2).all()


def test_missing_cells_are_nan_in_all_their_features():
    features = SPACE.features(table(FRAME[:1].assign(pressure=None, on="n/a", site="")))
    assert np.isnan(features[0]).tolist() == [True, False, False, False, True, True, True, True]


def test_only_stepped_columns_are_dithered():
    assert SPACE.dither.tolist() == [0, 0, 0, 0.5, 0.5, 0, 0.5, 0.5]


def test_a_new_category_is_unseen_until_the_space_is_extended_by_appending():
    old, new = table(FRAME), table(FRAME[:1].assign(site="west"))
    assert not SPACE.features(old)[:, 5].any()
    np.testing.assert_array_equal(SPACE.features(new)[0, 5:], [1, np.nan, np.nan])
    assert SPACE.extended(old) is SPACE
    meta, arrays = SPACE.extended(new).state()
    wider = TableSpace.from_state(SPEC, DEFAULTS, json.loads(json.dumps(meta)), arrays)
    assert wider.features(new)[0, 5:].tolist() == [0, 0, 0, 1]
    np.testing.assert_array_equal(wider.features(old), np.pad(SPACE.features(old), [(0, 0), (0, 1)]))


def test_explanations_use_the_users_names_and_units():
    usual = FRAME[:1].assign(pressure=2.3, site="north")
    sample = table(usual.assign(pressure=9.1, site="west", on=None))
    features = SPACE.features(table(FRAME))
    spread = np.maximum(features.std(axis=0), SPACE.floor)
    spread[0] *= 0.15 / FRAME.pressure.std(ddof=0)
    comparison = Comparison(
        value=SPACE.features(sample)[0],
        expected=SPACE.features(table(usual))[0],
        spread=spread,
        evidence=np.eye(8)[3],
    )
    explained = SPACE.explain(sample, comparison)
    assert [finding.text for finding in explained.deviating] == [
        "site is west (never seen before), expected north",
        "pressure is 9.1, expected 2.0 to 2.6",
    ]
    assert [finding.name for finding in explained.deciding] == ["faults"]
    spreads = SPACE.decode_spread(features.mean(axis=0), spread)
    assert spreads["pressure"] == pytest.approx(0.15)
    assert spreads["site"] == FRAME.site.value_counts(normalize=True).to_dict()
