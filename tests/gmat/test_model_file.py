"""What a later release may change without a new format."""

import numpy as np

from gmat import GMAT, Settings


def test_a_setting_that_this_release_lacks_is_ignored():
    class Later(Settings):
        eagerness: int = 3

    x = np.random.default_rng(0).normal(size=(60, 2))
    model = GMAT(false_alarm_rate=0.05).fit(x)
    model.settings = Later(**model.settings.model_dump())
    assert GMAT.from_bytes(model.to_bytes()).settings == Settings(false_alarm_rate=0.05)
