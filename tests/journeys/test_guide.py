"""Runs the guide's shell and Python blocks, in order, as a reader would."""

import io
import re
import shlex
import sys
from pathlib import Path

from gmat.client import Client
from gmat_app.cli import main

GUIDE = (Path(__file__).parents[2] / "docs" / "guide.md").read_text()


def test_every_block_runs(service, monkeypatch, tmp_path, capsys):
    monkeypatch.setenv("GMAT_URL", service.url)
    monkeypatch.setenv("GMAT_KEY", service.key)
    monkeypatch.setattr(sys, "stdin", io.StringIO("red\nwhite\n\n"))
    monkeypatch.chdir(tmp_path)
    variables = {}
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", GUIDE, re.DOTALL):
        if language == "python":
            exec(block, variables)
            continue
        for program, *arguments in map(shlex.split, block.splitlines()):
            assert (program, main(arguments)) == ("gmat", 0), arguments

    before, after = map(float, re.findall(r"Accuracy: ([\d.]+)%", capsys.readouterr().err))
    assert before < 80 < 90 < after  # the third cultivar was learned in between


def test_the_guide_names_only_methods_that_exist():
    table = GUIDE.partition("| Work | Methods |")[2].partition("\n\n")[0]
    methods = re.findall(r"`(\w+)`", table)
    assert methods and [name for name in methods if not hasattr(Client, name)] == []
