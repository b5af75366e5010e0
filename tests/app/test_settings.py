import re
from pathlib import Path

import pytest

from gmat import GmatError
from gmat_app.settings import ServiceSettings
from gmat_app.store.policy import ModelSettings

API_PAGE = (Path(__file__).parents[2] / "docs" / "api.md").read_text()


def test_settings_reach_a_child_process_unchanged(tmp_path, monkeypatch):
    settings = ServiceSettings(
        data_dir=tmp_path, admin_key="a secret key", access_log=False, lease_seconds=2.5
    )
    for name, value in settings.environment().items():
        monkeypatch.setenv(name, value)
    assert ServiceSettings() == settings
    assert "secret key" not in repr(settings)


@pytest.mark.parametrize("given", [{"admin_key": "hunter2"}, {"broker_url": "amqp://me:hunter2@host"}])
def test_a_bad_setting_is_named_and_not_quoted(given):
    with pytest.raises(GmatError, match=f"^GMAT_{next(iter(given)).upper()}: ") as refusal:
        ServiceSettings.load(**given)
    assert "hunter2" not in str(refusal.value)


def test_each_data_directory_gets_a_key_of_its_own_and_keeps_it(tmp_path):
    first, again, other = (ServiceSettings(data_dir=tmp_path / name).ensure_admin_key() for name in "aab")
    assert first == again != other


def test_the_manual_lists_every_setting():
    assert set(re.findall(r"GMAT_([A-Z_]+)", API_PAGE)) >= {
        name.upper() for name in ServiceSettings.model_fields
    }
    assert set(re.findall(r"^\| `(\w+)`", API_PAGE, re.MULTILINE)) >= set(ModelSettings.model_fields)
