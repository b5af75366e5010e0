from tests.harness.api import blobs, problem

M, A = "/v1/models/m", "/v1/admin/models/m"


def test_a_model_learns_and_then_learns_more_without_its_old_data(each_api):
    api = each_api
    api.create()
    problem(api.http.get(f"{M}/prototypes"), 409, "not_trained")
    problem(api.http.post(f"{A}/grow"), 409, "not_trained")
    first = api.upload(*blobs(0, 1))
    queued = api.http.post(f"{A}/update")
    assert (queued.status_code, queued.json()["status"], queued.json()["progress"]) == (202, "queued", 0)
    assert queued.headers["Location"] == f"/v1/jobs/{queued.json()['id']}"

    job = api.wait(queued.json()["id"])
    assert (job["status"], job["progress"], job["version"], job["activated"]) == ("succeeded", 1, 1, True)
    assert job["result"]["batches"] == [first]
    old = {item["id"] for item in api.items(f"{M}/prototypes")}

    api.call("DELETE", f"{M}/batches/{first}")
    second = api.upload(*blobs(2))
    job = api.run("update")
    assert (job["version"], job["result"]["batches"], len(job["result"]["added"])) == (2, [second], 1)
    assert {item["id"] for item in api.items(f"{M}/prototypes")} == old | set(job["result"]["added"])
    samples, labels = blobs(0, 1, 2, rows=5, seed=1)
    assert [result["label"] for result in api.assign(samples)["results"]] == labels
    assert [(v["number"], v["parent"], v["status"]) for v in api.items(f"{M}/versions")] == [
        (1, None, "inactive"),
        (2, 1, "active"),
    ]


def test_a_job_reports_its_cycles(api):
    api.create()
    api.upload(blobs(0, 1, 2)[0])
    job = api.run("train")
    assert job["result"]["prototypes"] == 3
    assert job["cycles"] == job["result"]["cycles"] == api.get(f"{M}/versions/1")["report"]["cycles"] != []
    assert any(each["accepted"] and each["reason"] for cycle in job["cycles"] for each in cycle["candidates"])

    api.upload(*blobs(0, 1, 2, seed=1))
    labelled = api.run("train")
    assert labelled["result"]["nmi"] > 0.99
    assert any(cycle["nmi"] is not None for cycle in labelled["cycles"])


def test_with_nothing_to_learn_a_job_succeeds_without_a_version(api):
    api.create()
    for kind in ("train", "update"):
        job = api.run(kind)
        assert (job["version"], job["activated"]) == (None, False)
        assert job["result"]["warnings"]


def test_update_takes_only_named_batches_and_none_twice(each_api):
    api = each_api
    learned = api.trained()
    wanted, other, excluded = (api.upload(*blobs(kind)) for kind in (2, 3, 4))
    api.call("PATCH", f"{M}/batches/{excluded}", {"excluded": True})
    problem(api.http.post(f"{A}/update", json={"batches": ["none"]}), 404, "unknown_batch")
    problem(api.http.post(f"{A}/update", json={"batches": [excluded]}), 409, "batch_excluded")

    assert api.run("update", {"batches": [wanted, learned, wanted]})["result"]["batches"] == [wanted]
    assert api.run("update")["result"]["batches"] == [other]
    assert [batch["status"] for batch in api.items(f"{M}/batches")] == ["learned"] * 3 + ["excluded"]


def test_train_refuses_to_lose_names_or_erased_batches(api):
    batch = api.trained()
    assert api.run("train")["version"] == 2
    prototype = api.items(f"{M}/prototypes")[0]["id"]
    api.call("PATCH", f"{M}/prototypes/{prototype}", {"name": "first"})
    assert "names (1)" in problem(api.http.post(f"{A}/train"), 409, "would_lose_knowledge")
    api.call("PATCH", f"{M}/prototypes/{prototype}", {"name": None})
    api.call("DELETE", f"{M}/batches/{batch}")
    api.upload(*blobs(2))
    assert "erased batches" in problem(api.http.post(f"{A}/train"), 409)
    assert api.run("train", {"replace": True})["activated"]
    assert [item["label"] for item in api.items(f"{M}/prototypes")] == ["kind2"]


def test_a_name_given_while_train_waits_holds_its_version(api):
    api.trained()
    job = api.submit("train")
    api.call("PATCH", f"{M}/prototypes/{api.items(f'{M}/prototypes')[0]['id']}", {"name": "late"})
    assert "names" in api.wait(job)["result"]["held_reason"]
    assert api.get(M)["active_version"] == 1


def test_a_submission_is_idempotent(each_api):
    api = each_api
    api.create()
    key = {"Idempotency-Key": "once"}
    first = api.call("POST", f"{A}/train", headers=key)["id"]
    api.work()
    again = api.call("POST", f"{A}/train", {}, headers=key)
    assert (again["id"], again["status"]) == (first, "succeeded")
    problem(api.http.post(f"{A}/update", headers=key), 409, "idempotency_key_reused")


def test_jobs_are_cancelled_listed_and_bounded(make_api, database_url):
    api = make_api(database_url=database_url, max_queued_jobs=2)
    api.create()
    api.upload(*blobs(0))
    first, second = api.submit("train"), api.submit("train")
    refused = api.http.post(f"{A}/train")
    problem(refused, 429, "queue_full")
    assert refused.headers["Retry-After"]

    assert api.call("POST", f"/v1/admin/jobs/{first}/cancel")["status"] == "cancelled"
    api.work()
    assert [(job["id"], job["version"]) for job in api.items("/v1/jobs", model="m")] == [
        (second, 1),
        (first, None),
    ]
    assert [job["id"] for job in api.items("/v1/jobs", status="cancelled")] == [first]
    problem(api.http.post(f"/v1/admin/jobs/{second}/cancel"), 409, "job_finished")
