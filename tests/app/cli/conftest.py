import csv
import io
import sys
from types import SimpleNamespace
from uuid import uuid4

import pytest

from gmat_app.cli import main


@pytest.fixture
def gmat(service, monkeypatch, capsys, tmp_path):
    """Runs a command in a folder of its own, and checks its exit status."""
    monkeypatch.setenv("GMAT_URL", service.url)
    monkeypatch.setenv("GMAT_KEY", service.key)
    monkeypatch.chdir(tmp_path)

    def run(*arguments, status=0, typed=""):
        piped = typed if isinstance(typed, bytes) else typed.encode()
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(piped)))
        returned = main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        assert returned == status, err
        return SimpleNamespace(out=out, err=err, rows=list(csv.DictReader(io.StringIO(out))))

    return run


@pytest.fixture
def name():
    return f"m{uuid4().hex}"
