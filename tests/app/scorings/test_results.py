"""Scoring as a job: its result holds what `assign` answers, and is erased when it should be."""

import codecs
import io
import json
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from PIL import Image
from sqlalchemy import func, select, update

from gmat_app.store import thinning
from gmat_app.store.tables import JobRow, ScoredRow, ScoringChunkRow, now
from gmat_worker import past, pieces
from tests.harness.api import blobs, problem
from tests.harness.series import machine

M = "/v1/models/m"
ANSWERS = ["prototype", "weight", "label", "confidence", "novelty_score", "is_novel"]


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(pieces, "ROWS", 50)
    monkeypatch.setattr("gmat_app.results.intake.CHUNK_ROWS", 40)


def post(api, file=None, content_type="text/csv", headers=None, **params):
    headers = ({"Content-Type": content_type} if file is not None else {}) | (headers or {})
    return api.http.post(f"{M}/scorings", content=file, headers=headers, params=params)


def score(api, *body, **params):
    reply = post(api, *body, **params)
    assert reply.status_code == 202, reply.text
    job = api.wait(reply.json()["id"])
    assert job["status"] == "succeeded", job
    return job


def result(api, job, **params):
    return api.http.get(f"{M}/scorings/{job['id']}/result", params=params)


def parquet(api, job):
    return pq.read_table(io.BytesIO(result(api, job, format="parquet").content))


def assert_as_assigned(table, assigned):
    for got, expected in zip(table.to_pylist(), assigned["results"], strict=True):
        assert {name: got[name] for name in ANSWERS} == pytest.approx(
            {name: expected[name] for name in ANSWERS}
        )


def count(api, table):
    with api.db.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def test_a_file_gets_the_answers_of_assign_in_both_formats(each_api):
    api = each_api
    api.trained()
    api.call("PATCH", f"{M}/prototypes/0", {"name": "first"})
    samples, ids = blobs(0, 1, 2, seed=1)[0], [f"n{row}" for row in range(180)]
    job = score(api, json.dumps({"samples": samples, "ids": ids}), "application/json", false_alarm_rate=0.2)
    table, assigned = parquet(api, job), api.assign(samples, false_alarm_rate=0.2)
    assert_as_assigned(table, assigned)
    assert table.column_names == ["row", "id", "prototype", "name", *ANSWERS[1:], "version"]
    assert table["name"].to_pylist() == [each["name"] for each in assigned["results"]]
    assert (table["row"].to_pylist(), table["id"].to_pylist()) == (list(range(180)), ids)
    novel = sum(each["is_novel"] for each in assigned["results"])
    assert (job["result"]["rows"], job["result"]["novel"], job["version"]) == (180, novel, None)
    csv = pd.read_csv(io.BytesIO(result(api, job).content))
    pd.testing.assert_frame_equal(csv, table.to_pandas())
    assert api.get(M)["stored_rows"] == 120
    api.sweep()
    assert count(api, ScoringChunkRow) == 0 and len(parquet(api, job)) == 180


def test_text_stays_text_and_kept_numbers_stay_as_written(api):
    api.create()
    api.upload([{"x": x, "weight": y} for x, y, *_ in blobs(0, 1)[0]], ["=cmd()"] * 60 + ["b"] * 60)
    api.run("train")
    api.call(
        "PATCH",
        f"{M}/prototypes/{api.assign([{'x': 20, 'weight': 0}])['results'][0]['prototype']}",
        {"name": "@né"},
    )
    notes = ["=1+1", "\t@a", "-2+3", "-2.5", 'a "b"\nc', "007"]
    file = pd.DataFrame({"x": "20,50", "weight": 0, "+note": notes, "key": [f"-k{n}" for n in range(6)]})
    job = score(api, file.to_csv(index=False, sep=";"), id_column="key", keep=["X", "weight", "+note"])

    content = result(api, job).content
    assert content.startswith(codecs.BOM_UTF8)
    csv = pd.read_csv(io.BytesIO(content), dtype=str)
    assert list(csv["'+note"]) == ["'=1+1", "'\t@a", "'-2+3", "-2.5", 'a "b"\nc', "007"]
    assert list(csv.loc[0, ["x", "input_weight", "id", "name", "label"]]) == [
        "20,50",
        "0",
        "'-k0",
        "'@né",
        "'=cmd()",
    ]
    table = parquet(api, job).to_pydict()
    assert (table["+note"], table["x"], table["label"][0]) == (notes, [20.5] * 6, "=cmd()")


def test_stored_batches_are_scored_with_their_ids_times_meta_and_present_labels(api):
    first = api.trained()
    body = {
        "samples": blobs(2, rows=2)[0],
        "ids": ["a", "b"],
        "times": [60, 90.5],
        "meta": [{"n": 1}, {"row": "x"}],
    }
    second = api.call("POST", f"{M}/batches", body)["id"]
    api.call("PATCH", f"{M}/batches/{api.upload(blobs(3)[0])}", {"excluded": True})
    api.call("POST", f"{M}/labels", {"labels": [{"sample_id": "b", "label": "new"}]})
    table = parquet(api, score(api))
    assert_as_assigned(table, api.assign(blobs(0, 1)[0] + body["samples"]))
    rows = table.select(["batch", "row", "id", "given_label", "n", "input_row"]).to_pylist()
    assert [list(row.values()) for row in rows[-3:]] == [
        [first, 119, f"{first}:119", "kind1", None, None],
        [second, 0, "a", None, 1, None],
        [second, 1, "b", "new", None, "x"],
    ]
    assert table["time"][-1].as_py().timestamp() == 90.5
    only = score(api, "{}", "application/json", batch=second, keep="m")
    assert parquet(api, only)["id"].to_pylist() == ["a", "b"] and "'m'" in only["result"]["notes"][-1]


def test_images_in_a_zip_are_named_by_their_files(api):
    api.create()
    api.upload(
        (
            np.random.default_rng(0).integers(0, 40, (40, 4, 4)) + np.repeat([0, 200], 20)[:, None, None]
        ).tolist(),
        ["dark"] * 20 + ["light"] * 20,
    )
    api.run("train")
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as files:
        for name, level in (("a.png", 220), ("b.png", 20)):
            with files.open(name, "w") as file:
                Image.new("L", (4, 4), level).save(file, "png")
    table = parquet(api, score(api, archive.getvalue(), "application/zip"))
    assert table["file"].to_pylist() == ["a.png", "b.png"]
    assert_as_assigned(table, api.call("POST", f"{M}/assign", content=archive.getvalue()))


def pumps(rows, seed, start):
    both = [machine(rows, seed + k, start=start).assign(pump=name) for k, name in enumerate("ab")]
    table = pd.concat(both).sort_values("time", kind="stable", ignore_index=True)
    return table.assign(time=table.time.astype(str))


def test_a_series_has_its_past_across_shards_in_any_order(api, monkeypatch):
    api.call(
        "POST",
        "/v1/models",
        {"name": "m", "input": {"series": {"time": "time", "entity": "pump", "window": 5}}},
    )
    learned, later = pumps(300, 0, "2025-03-01"), pumps(200, 5, "2025-03-01 05:00")
    later.loc[101::2, "heat"], later.loc[7, "time"] = 60.5, None
    api.upload(learned.to_dict("records"))
    api.run("train")

    def records(table):
        return json.loads(table.to_json(orient="records"))

    for rows in (
        later,
        later[::-1],
        later.sort_values("pump", kind="stable"),
        later.sample(frac=1, random_state=0),
    ):
        table, assigned = parquet(api, score(api, rows.to_csv(index=False))), api.assign(records(rows))
        assert_as_assigned(table, assigned)
        assert table["pump"].to_pylist() == list(rows.pump)
        assert list(map(bool, table["marks"].to_pylist())) == [
            bool(r.get("marks")) for r in assigned["results"]
        ]

    parts = [api.upload(records(later[start : start + 40])) for start in (40, 0, 80)]
    whole = api.assign(records(pd.concat([learned, later[:120]])))["results"]
    assert_as_assigned(
        parquet(api, score(api, batch=parts[:2])), {"results": whole[640:680] + whole[600:640]}
    )

    monkeypatch.setattr(past, "MOST_SHARDS_WORTH", 2)
    job = api.wait(post(api, later.sample(frac=1, random_state=0).to_csv(index=False)).json()["id"])
    assert "Sort the series by time" in job["error"]


def test_what_cant_be_scored_is_refused_and_leaves_nothing(api):
    api.create()
    problem(post(api), 409, "not_trained")
    batch, gone = api.upload(*blobs(0, 1)), api.upload(*blobs(0, seed=1))
    api.run("train")
    api.call("DELETE", f"{M}/batches/{gone}")
    good = "a,b,c,d\n" + "1,2,3,4\n" * 100
    assert "100" in problem(post(api, good + "1,2,x,4\n"), 422)
    problem(post(api, ""), 422, "empty")
    problem(post(api, id_column="a"), 422, "empty")
    problem(post(api, good, keep="e"), 422, "missing_column")
    problem(post(api, good, batch=batch), 422)
    problem(post(api, good, version=2), 404, "unknown_version")
    problem(post(api, batch=gone), 410, "batch_erased")
    problem(post(api, good, headers=api.bearer("read")), 403)
    assert api.items(f"{M}/scorings") == [] and count(api, ScoringChunkRow) == 0

    once = {"Idempotency-Key": "k"}
    job = post(api, good, headers=once).json()
    assert post(api, good, headers=once).json()["id"] == job["id"]
    problem(post(api, good + "1,2,3,4\n", headers=once), 409, "idempotency_key_reused")
    problem(result(api, job), 409, "job_unfinished")
    api.call("POST", f"/v1/admin/jobs/{job['id']}/cancel")
    problem(result(api, job), 409, "no_result")
    api.sweep()
    assert count(api, ScoringChunkRow) == 0


def test_a_result_loses_erased_batches_and_goes_when_deleted_or_old(api):
    first = api.trained()
    api.call("POST", f"{M}/batches", {"samples": blobs(2, rows=1)[0], "meta": [{"who": "a-customer"}]})
    jobs = [score(api) for _ in range(3)]
    api.call("DELETE", f"{M}/batches/{first}")
    assert parquet(api, jobs[0])["who"].to_pylist() == ["a-customer"]

    assert api.http.delete(f"{M}/scorings/{jobs[0]['id']}", headers=api.bearer("write")).status_code == 204
    with api.db.write() as session:
        for job, days in zip(jobs[1:], (7.1, 2), strict=True):
            session.execute(
                update(JobRow).filter_by(id=job["id"]).values(finished_at=now() - timedelta(days))
            )
    api.sweep()
    assert [result(api, job).status_code for job in jobs] == [410, 410, 200]
    assert [each["id"] for each in api.items(f"{M}/scorings")] == [jobs[2]["id"]]
    api.call("PATCH", M, {"settings": {"retention": 1}})
    problem(result(api, jobs[2]), 410, "result_erased")
    api.sweep()
    assert count(api, ScoredRow) == 0


def test_a_scoring_holds_up_no_update_and_keeps_its_version(api, monkeypatch):
    from gmat_worker.runner import run_job

    monkeypatch.setattr(thinning, "_stays", lambda number, age: False)
    api.trained(auto_update_rows=1)
    api.upload(*blobs(0, rows=5, seed=1))
    api.run("update")
    job = post(api).json()
    api.upload(*blobs(0, rows=5, seed=2))
    api.sweep()
    assert run_job(api.db, api.settings, api.items("/v1/jobs")[0]["id"], "cpu")
    assert api.get(M)["active_version"] == 3
    assert set(parquet(api, api.wait(job["id"]))["version"].to_pylist()) == {2}
    assert api.wait(job["id"])["result"]["rows"] == 125
