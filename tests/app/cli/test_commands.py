"""The commands against a real service. Those that the guide shows are also run by the guide's test."""

import csv
import json
import re
import subprocess
import sys
from importlib.metadata import version

import numpy as np
import pytest
from sklearn.datasets import load_digits

from gmat import GMAT
from gmat_app.cli import main
from tests.harness.api import blobs, line


def table(file, samples, labels):
    with open(file, "w", newline="") as out:
        rows = ([*sample, label] for sample, label in zip(samples, labels, strict=True))
        csv.writer(out).writerows([["a", "b", "c", "d", "kind"], *rows])
    return file


def test_it_says_its_version(capsys):
    assert main(["--version"]) == 0
    assert capsys.readouterr().out == version("gmat-service") + "\n"


def test_help_loads_nothing_heavy():
    code = "import sys; from gmat_app.cli import main; main(['--help']); print(*sys.modules, file=sys.stderr)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "learn" in done.stdout
    assert not {"torch", "numpy", "pydantic", "httpx", "fastapi", "sqlalchemy", "rich"} & set(
        done.stderr.split()
    )


def test_learn_then_assign(gmat, name):
    learned = gmat("learn", name, table("train.csv", *blobs(0, 1)), "--label-column", "kind")
    assert "Stored 120 samples" in learned.err and "100%" in learned.err
    assert f"Version 1 of {name} is active" in learned.out and "kind1" in learned.out

    first = gmat("prototypes", name).rows[0]
    gmat("rename", name, first["id"], "=cmd|[bold]")
    samples, labels = blobs(0, 1, 2, rows=10, seed=1)
    scored = gmat("assign", name, table("test.csv", samples, labels), "--label-column", "kind")
    assert [row["label"] for row in scored.rows[:20]] == labels[:20]
    assert {row["name"] for row in scored.rows if row["prototype"] == first["id"]} == {"'=cmd|[bold]"}
    assert "Accuracy: 66.7% of 30 labels" in scored.err
    novel = json.loads(gmat("assign", name, "test.csv", "--novel", "--format", "json").out)
    assert set(range(20, 30)) <= {row["row"] for row in novel} != set(range(30))


def test_a_held_version_is_an_error_until_it_is_activated_and_rollback_undoes_that(gmat, name):
    samples, labels = blobs(0, 1)
    gmat("learn", name, table("good.csv", samples, labels), "--label-column", "kind")
    swapped = table("swapped.csv", blobs(0, 1, rows=200, seed=1)[0], ["kind1"] * 200 + ["kind0"] * 200)
    assert f"gmat activate {name} 2" in gmat("learn", name, swapped, "--label-column", "kind", status=1).err
    assert [row["status"] for row in gmat("versions", name).rows] == ["active", "held"]

    gmat("activate", name, 2)
    batch = gmat("batches", name).rows[1]["id"]
    assert f"gmat exclude {name} {batch}" in gmat("rollback", name).out
    gmat("exclude", name, batch)
    assert "changed nothing" in gmat("update", name).out
    assert "No version before 1" in gmat("rollback", name, status=1).err


def test_a_held_version_can_be_turned_down_so_that_later_files_are_learned(gmat, name):
    gmat("learn", name, table("good.csv", *blobs(0, 1)), "--label-column", "kind")
    swapped = table("swapped.csv", blobs(0, 1, rows=200, seed=1)[0], ["kind1"] * 200 + ["kind0"] * 200)
    assert f"gmat prune {name} 2" in gmat("learn", name, swapped, "--label-column", "kind", status=1).err
    gmat("prune", name, 1, "--yes", status=1)
    gmat(*gmat("prune", name, 2, typed="y\n").out.partition(": gmat ")[2].split())
    assert "is pruned" in gmat("report", name, 2).out
    gmat("learn", name, table("next.csv", *blobs(2)), "--label-column", "kind")
    assert [row["status"] for row in gmat("versions", name).rows] == ["inactive", "pruned", "active"]


def test_a_report_counts_the_memory_and_offers_a_merge_that_runs(gmat, name):
    np.save("ends.npy", line(0, 3, 100) + line(17, 20, 100, seed=1))
    np.save("middle.npy", [*line(3, 17, 600, seed=2), [500] * 4])
    assert "It remembers 200 rows" in gmat("learn", name, "ends.npy", "--set", "memory_rows=700").out
    out = gmat("learn", name, "middle.npy").out
    assert re.search(r"It remembers 700 rows, \d+ of them waiting", out)
    (command,) = re.findall("To join them: gmat (.*)", out)
    assert "Retired: 0, 1." in gmat(*command.split()).out


def test_the_memory_is_exported_on_request_and_an_import_says_that_it_drops_it(gmat, name):
    np.save("rows.npy", blobs(0, 1)[0])
    gmat("learn", name, "rows.npy")
    for options, remembered in (((), 0), (("--memory",), 120)):
        gmat("export", name, "m.gmat", "--version", 1, *options)
        assert len(GMAT.load("m.gmat").remembered) == remembered
        assert ("memory" in gmat("import", name, "m.gmat").err) == bool(remembered)


def test_a_retired_id_says_what_replaced_it(gmat, name):
    gmat("learn", name, table("good.csv", *blobs(0, 1)), "--label-column", "kind")
    gmat("merge", name, 0, 1)
    (merged,) = gmat("prototypes", name).rows
    assert f"replaced by {merged['id']}." in gmat("rename", name, 0, "old").err
    assert f"replaced by {merged['id']}." in gmat("grow", name, "--prototype", 0, status=1).err


def test_prototypes_are_told_apart_by_their_fields_and_a_report_names_a_corrupt_one(gmat, name):
    rng = np.random.default_rng(0)

    def readings(file, speeds, unit=1):
        rows = rng.normal(5, 0.1, (len(speeds), 7))
        rows[:, 0] = 2.1
        rows[:, 5] *= unit
        rows[:, 6] += speeds
        np.savetxt(file, rows, "%g", ",", header="firmware,a,b,c,d,pressure,speed", comments="")
        return file

    gmat("learn", name, readings("good.csv", np.repeat([0, 10], 200)))
    assert {row["typical"].split()[0] for row in gmat("prototypes", name).rows} == {"speed"}

    learned = gmat("learn", name, readings("psi.csv", np.zeros(100), unit=14.5))
    gmat("rollback", name)
    for printed in (learned, gmat("report", name, 2)):
        assert re.search(r"of 100 samples: like \d, but pressure 72\S* \(not [\d.]+\)\n", printed.out)


def test_a_column_can_be_left_out_of_every_file(gmat, name):
    for file in ("monday.csv", "tuesday.csv"):
        gmat("upload", name, table(file, *blobs(0, 1)), "--ignore-column", "kind")
    assert [row["type"] for row in gmat("columns", name).rows if row["name"] == "kind"] == ["ignore"]
    assert len(gmat("batches", name).rows) == 2


def test_erasing_asks_first(gmat, name, service):
    gmat("upload", name, table("train.csv", *blobs(0)))
    gmat("delete", name, typed="n\n", status=1)
    assert "no learned batch" in gmat("erase", name, "--yes").out
    (batch,) = gmat("batches", name).rows
    answer = {"sample_id": f"{batch['id']}:0", "label": "a"}
    service.api.call("POST", f"/v1/models/{name}/labels", {"labels": [answer]})
    erased = gmat("erase", name, batch["id"], typed="y\n")
    assert "Never learned: 60 rows" in erased.out and "has not learned 1 label" in erased.err
    gmat("delete", name, "--yes")
    assert name not in gmat("models").out


def test_labelling_stores_each_answer_and_resumes_where_it_stopped(gmat, name, service):
    np.save("pool.npy", load_digits().images[:150])
    gmat("upload", name, "pool.npy")
    session = gmat("label", name, "--budget", 5, "--no-update", typed="typo\n/b\nseven\n\n/x\n/q\n")
    assert "Stored 2 answers, and skipped 1." in session.out
    assert "@" in session.out or "%" in session.out  # the ink of a drawn digit
    (batch,) = gmat("batches", name).rows
    stored = service.api.items(f"/v1/models/{name}/batches/{batch['id']}/samples", limit=1000)
    assert [sample["label"] for sample in stored if sample["label"]] == ["seven"]
    assert [sum(sample[mark] for sample in stored) for mark in ("skipped", "irrelevant")] == [1, 1]

    assert len(service.api.items(f"/v1/models/{name}/queries")) == 2
    assert f"Version 1 of {name} is active" in gmat("label", name, "--budget", 2, typed="one\ntwo\n").out
    assert service.api.items(f"/v1/models/{name}/queries") == []


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("assign nowhere good.csv", 1, "nowhere"),
        ("learn refused missing.csv", 2, "missing.csv"),
        ("learn refused empty.csv", 1, "empty"),
        ("learn refused good.csv --label-column class", 1, "class"),
        ("learn refused good.csv --set granularty=2", 1, "granularty"),
        ("learn refused good.csv --set granularity", 2, "NAME=VALUE"),
        ("learn refused good.csv --input {", 2, "JSON"),
        ("assign refused good.csv --output good.csv", 2, "file being scored"),
        ("merge refused 3 3", 2, "two or more"),
        ("import refused good.csv", 1, "model file"),
        ("models --key wrong", 1, "key"),
        ("models --url localhost", 1, "http://"),
        ("worker --device tpu", 1, "DEVICE"),
        ("lern", 2, "learn"),
    ],
)
def test_an_error_is_one_line_that_names_the_cause(gmat, tmp_path, arguments, status, cause):
    table("good.csv", *blobs(0))
    (tmp_path / "empty.csv").touch()
    failed = gmat(*arguments.split(), status=status)
    (line,) = failed.err.splitlines()
    assert line.startswith("Error: ") and cause in line
    assert failed.out == ""
    assert "refused" not in [row["name"] for row in gmat("models").rows]
