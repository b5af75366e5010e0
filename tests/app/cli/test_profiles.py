"""A new prototype beside the old one that is most like it."""

from types import SimpleNamespace

import pytest

from gmat_app.cli.profiles import contrast


@pytest.mark.parametrize(
    ("flow", "words"),
    [(33.003, "like 0, but flow 33.003 (not 33)"), (33.0, "like 0"), (41.0, "like 0, but flow 41 (not 33)")],
)
def test_a_contrast_never_shows_the_same_number_twice(flow, words):
    old, new = (
        SimpleNamespace(id=0, name=None, words=None, mean={"flow": mean}, spread={"flow": 0.0})
        for mean in (33.0, flow)
    )
    assert contrast(new, [old]) == words
