"""Shards in this process: another worker's help, its death, and what happens to a job meanwhile."""

import io
from collections import Counter

import numpy as np
import pyarrow.parquet as pq
import pytest
from sqlalchemy import func, select, update

from gmat import GmatError
from gmat.features.backbones import BackboneSpace
from gmat.features.photo import PhotoSpace
from gmat_app.store import jobs
from gmat_app.store import shards as stored_shards
from gmat_app.store.tables import ChunkRow, EmbeddingRow, JobRow, ScoredRow, ShardRow, now
from gmat_worker import pieces, shards
from gmat_worker.runner import run_job
from tests.harness.api import blobs
from tests.harness.photos import SIDE, save_resnet, surfaces
from tests.harness.sentences import sentence_model

M = "/v1/models/m"


@pytest.fixture
def started(monkeypatch):
    """The first rows of the shards that were begun. `started.at[row]` is called once, in mid-shard."""

    class Started(list):
        def __init__(self):
            self.at = {}

    def watched(lease, learner, plan):
        seen.append(row := plan.pieces[0].start)
        done = score(lease, learner, plan)
        seen.at.pop(row, lambda: None)()
        return done

    seen, score = Started(), shards._KINDS["score"]
    monkeypatch.setitem(shards._KINDS, "score", watched)
    monkeypatch.setattr(pieces, "ROWS", 30)
    return seen


def submit(api):
    return api.call("POST", f"{M}/scorings")["id"]


def rows(api, job):
    assert api.wait(job)["status"] == "succeeded"
    content = api.http.get(f"{M}/scorings/{job}/result", params={"format": "parquet"}).content
    return pq.read_table(io.BytesIO(content)).to_pylist()


def count(api, table):
    with api.db.read() as session:
        return session.scalar(select(func.count()).select_from(table))


def lapse(api, table, *which):
    with api.db.write() as session:
        session.execute(update(table).where(table.lease.is_not(None), *which).values(lease_until=now()))


def test_a_worker_that_helps_or_outlives_its_lease_changes_nothing(each_api, started):
    api = each_api
    api.trained()
    alone = rows(api, submit(api))
    assert started == [0, 30, 60, 90] and [row["row"] for row in alone] == list(range(120))
    job = submit(api)

    def be_overtaken():
        lapse(api, ShardRow)
        with api.db.read() as session:
            assert [each.id for each in session.scalars(jobs.runnable())] == [job]
        assert run_job(api.db, api.settings, job, "cpu")
        assert not run_job(api.db, api.settings, job, "cpu")

    started.at[30] = be_overtaken
    assert rows(api, job) == alone
    assert started[4:] == [0, 30, 30, 60, 90]
    assert count(api, ShardRow) == 0


def test_a_job_that_starts_again_keeps_its_finished_shards(api, started):
    api.trained()
    job = submit(api)

    def stop():
        raise KeyboardInterrupt

    started.at[60] = stop
    with pytest.raises(KeyboardInterrupt):
        api.work()
    assert [row["row"] for row in rows(api, job)] == list(range(120))
    assert started == [0, 30, 60, 60, 90]


def test_a_shard_that_kills_each_of_its_workers_fails_the_job(api, started):
    api.trained()
    job = submit(api)

    def claim_and_die():
        for _ in range(api.settings.max_attempts):
            with api.db.write() as session:
                assert stored_shards.claim(session, job, "doomed", 60).number == 1
            lapse(api, ShardRow, ShardRow.number == 1)

    started.at[0] = claim_and_die
    assert api.wait(job)["error_code"] == "worker_lost"
    api.sweep()
    assert count(api, ShardRow) == count(api, ScoredRow) == 0


def test_an_error_in_a_helper_is_the_jobs(api, started):
    api.trained()
    job = submit(api)

    def refuse():
        raise GmatError("Not here.", code="not_here")

    started.at |= {0: lambda: run_job(api.db, api.settings, job, "cpu"), 60: refuse}
    assert (api.wait(job)["error"], started) == ("Not here.", [0, 30, 60])


def test_cancelling_and_erasing_win_over_a_shard_under_way(each_api, started):
    api = each_api
    first = api.trained()
    api.upload(*blobs(2, rows=5))
    job = submit(api)
    started.at[30] = lambda: api.call("DELETE", f"{M}/scorings/{job}")
    assert (api.wait(job)["status"], started, count(api, ScoredRow)) == ("cancelled", [0, 30], 0)

    started.at[30] = lambda: api.call("DELETE", f"{M}/batches/{first}")
    assert [row["given_label"] for row in rows(api, submit(api))] == ["kind2"] * 5


def test_a_requeued_job_frees_the_shard_of_its_dead_worker_at_once(api, started):
    api.trained()
    job = submit(api)

    def be_taken_for_dead():
        lapse(api, JobRow)
        with api.db.write() as session:
            jobs.recover(session, select(JobRow).filter_by(id=job), 3)
        assert run_job(api.db, api.settings, job, "cpu")

    started.at[60] = be_taken_for_dead
    assert len(rows(api, job)) == 120 and started == [0, 30, 60, 60, 90]


@pytest.mark.parametrize("in_a_table", [False, True])
def test_a_stored_text_is_embedded_once_whatever_reads_it(api, tmp_path, monkeypatch, in_a_table):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "model"))
    monkeypatch.setattr(pieces, "TEXTS", 64)
    embedded, embed = Counter(), BackboneSpace.embed

    def counted(self, items):
        embedded.update(item for item in items if item.endswith("."))  # unlike the phrases for names
        return embed(self, items)

    monkeypatch.setattr(BackboneSpace, "embed", counted)
    texts = [
        f"{word} " * (1 + k % 9) + "lost " * (k // 9) + "." for k in range(90) for word in ("card", "fee")
    ]
    samples = [{"body": text, "city": text[:3]} for text in texts] if in_a_table else texts
    columns = [{"name": "body", "type": "text"}, {"name": "city", "type": "category"}]
    spec = {"kind": "table", "columns": columns}
    api.call("POST", "/v1/models", {"name": "m", "input": spec if in_a_table else None})
    batch = api.upload(samples[:100], ids=[f"t{row}" for row in range(100)])
    api.run("queries", {"budget": 2})
    api.run("train")
    api.upload(samples[100:140])
    api.place()  # before its update, as the next is not
    api.upload(samples[140:])
    api.run("update")
    api.call(
        "POST", f"{M}/labels", {"labels": [{"sample_id": f"t{k}", "label": texts[k][:3]} for k in range(4)]}
    )
    for kind in ("update", "doubts", "grow"):
        api.run(kind)
    api.run("train", {"replace": True})
    assert len(api.get(f"{M}/map")["samples"]) == 180
    scored = rows(api, submit(api))
    assert embedded == Counter(texts)

    scores = [each["novelty_score"] for each in api.assign(samples)["results"]]
    assert [row["novelty_score"] for row in scored] == pytest.approx(scores, rel=1e-2)
    api.call("DELETE", f"{M}/batches/{batch}")
    with api.db.read() as session:
        assert session.scalar(select(func.sum(EmbeddingRow.rows))) == 80


def test_a_damaged_batch_of_texts_is_set_aside_though_a_shard_meets_it_first(api, tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_TEXT_MODEL", sentence_model(tmp_path / "model"))
    api.create()
    api.upload(["card lost", "fee high"])
    api.run("train")
    good, bad = api.upload(["card card"]), api.upload(["fee fee"])
    with api.db.write() as session:
        session.execute(update(ChunkRow).filter_by(batch_id=bad).values(data=b"damaged"))
    assert api.run("update")["result"]["batches"] == [good]


def test_a_stored_photo_is_embedded_once_and_the_map_runs_no_network(api, tmp_path, monkeypatch):
    monkeypatch.setenv("GMAT_IMAGE_MODEL", save_resnet(tmp_path / "model"))
    embedded, embed, rng = Counter(), BackboneSpace.embed, np.random.default_rng(0)
    monkeypatch.setattr(
        BackboneSpace, "embed", lambda self, items: embedded.update(items) or embed(self, items)
    )

    def upload(photos):
        np.save(file := io.BytesIO(), photos)
        return api.call("POST", f"{M}/batches", content=file.getvalue())["id"]

    api.call("POST", "/v1/models", {"name": "m", "input": {"photo_side": SIDE}})
    upload(surfaces(rng, 20))
    api.run("train")
    api.get(f"{M}/map")  # which loads the version, and warms it up on a photo of its own
    spotted = upload(surfaces(rng, 1, spot=(50, 50)))
    api.run("queries", {"budget": 1})
    monkeypatch.delattr(PhotoSpace, "patches")
    flags = {each["sample_id"]: each["is_novel"] for each in api.get(f"{M}/map")["samples"]}
    assert flags[f"{spotted}:0"] and sum(flags.values()) < 5
    assert list(embedded.values()) == [1] * (20 + 1 + 1)
