"""Seeing and overriding how columns are read, through a running service."""

import pytest

from gmat.client import Client
from tests.harness.customers import customers

INFERRED = ["number,log", "number,missing=-9999", "category", "number,duration", "category", "ignore"]


@pytest.fixture
def client(service):
    with Client(service.url, service.key) as client:
        yield client


def read_as(result):
    return [row["read_as"] for row in result.rows]


def test_a_preview_shows_each_reading_and_an_override_is_learned(gmat, client, name):
    customers().to_csv("day.csv", index=False)
    seen = gmat("preview", name, "day.csv")
    assert read_as(seen) == INFERRED and all(row["reason"] for row in seen.rows)
    assert "-9999 was taken for no reading" in seen.err and client.model(name).stored_rows == 0

    overrides = ["--column", "Visits=number,missing=-9999,missing=20", "--column", "site=category,exact"]
    chosen = read_as(gmat("preview", name, "day.csv", *overrides))
    assert (chosen[1], chosen[4]) == ("number,missing=-9999,missing=20", "category,exact")
    assert "'spend' is a number: it has a long tail" in gmat("learn", name, "day.csv").err
    assert read_as(gmat("columns", name)) == chosen
    rows = customers(4, seed=1)[1:3].assign(site=["South", "south"])
    assert [answer.is_novel for answer in client.assign(name, rows).results] == [False, True]
    assert len(gmat("assign", name, "day.csv", "--set-aside", "bad.csv").rows) == 240


@pytest.mark.parametrize(
    ("how", "status", "message"),
    [
        ("spend=log", 2, "as NAME=TYPE"),
        ("spend=number,missing=none", 2, "as NAME=TYPE"),
        ("spent=number", 1, "spent"),
        ("site=category,log", 1, "`log` needs `type` to be number"),
    ],
)
def test_a_wrong_override_is_refused(gmat, name, how, status, message):
    customers(40).to_csv("day.csv", index=False)
    assert message in gmat("preview", name, "day.csv", "--column", how, status=status).err


def test_a_series_is_declared_beside_the_columns(gmat, client, name):
    customers(40).assign(at=range(40)).to_csv("day.csv", index=False)
    gmat("upload", name, "day.csv", "--time-column", "at", "--window", 8, "--ignore-column", "wait")
    model = client.model(name)
    assert model.input["series"] == {"time": "at", "entity": None, "window": 8}
    assert model.columns[3]["type"] == "ignore"
    assert "needs its time" in gmat("upload", name, "day.csv", "--window", 8, status=2).err


def test_the_input_has_only_the_first_releases_fields_and_a_categorical_arrives(client, name):
    client.create(name)
    client.upload(name, customers().assign(shift=[1, 2, 3] * 80).astype({"shift": "category"}))
    model = client.model(name)
    assert {field for column in model.input["columns"] for field in column} == {"name", "type", "reason"}
    assert (model.columns[0]["log"], model.columns[-1]["type"]) == (True, "category")
    assert client.configure(name, input=model.input).columns == model.columns


def test_an_override_that_the_file_refutes_does_not_stay(gmat, name):
    customers(40).to_csv("day.csv", index=False)
    for earlier in ([], ["--column", "spend=number,missing=7"]):
        before = read_as(gmat("preview", name, "day.csv", *earlier))
        assert (
            "expected a number" in gmat("preview", name, "day.csv", "--column", "site=number", status=1).err
        )
        assert read_as(gmat("preview", name, "day.csv")) == before


def test_a_duration_is_not_offered_as_the_time(gmat, name):
    customers(40).assign(elapsed=["00:12:30", "00:03:10"] * 20, day="2025-03-09", due="2025-04-01").to_csv(
        "day.csv"
    )
    assert "If their own is in 'day', 'due', give" in gmat("preview", name, "day.csv").err
