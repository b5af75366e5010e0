"""What a later release may change without a new format."""

import numpy as np
import pytest

from gmat import GMAT, Settings
from gmat.errors import InputError


def test_a_setting_that_this_release_lacks_is_ignored():
    class Later(Settings):
        eagerness: int = 3

    x = np.random.default_rng(0).normal(size=(60, 2))
    model = GMAT(false_alarm_rate=0.05).fit(x)
    model.settings = Later(**model.settings.model_dump())
    assert GMAT.from_bytes(model.to_bytes()).settings == Settings(false_alarm_rate=0.05)


def test_notes_travel_in_a_file_and_leave_the_model_alone():
    data = GMAT().fit(np.random.default_rng(0).normal(size=(40, 2))).to_bytes()
    noted = GMAT.annotate(GMAT.annotate(data, {"by": "Zoë", "for": "a"}), {"for": "b"})
    assert (GMAT.annotations(data), GMAT.annotations(noted)) == ({}, {"by": "Zoë", "for": "b"})
    assert GMAT.from_bytes(noted).to_bytes() == data
    with pytest.raises(InputError, match="sha256"):
        GMAT.annotate(data, {"sha256": ""})
