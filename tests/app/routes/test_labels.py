from tests.harness.api import blobs, problem

M, A = "/v1/models/m", "/v1/admin/models/m"


def answer(api, *answers):
    return api.call("POST", f"{M}/labels", {"labels": answers})


def ask(api, budget, **options):
    return api.run("queries", {"budget": budget, **options})["result"]["queries"]


def labels_at(api, *kinds):
    return [
        result["label"]
        for result in api.assign([[20.0 * (i == kind) for i in range(4)] for kind in kinds])["results"]
    ]


def support(api):
    return sum(item["support"] for item in api.items(f"{M}/prototypes"))


def pool(api, *kinds, **settings):
    """An unlabelled batch, and the true label of each of its ids."""
    api.create(**settings)
    samples, labels = blobs(*kinds)
    truth = {f"s{row}": label for row, label in enumerate(labels)}
    return api.upload(samples, ids=list(truth)), truth


def test_a_few_answers_label_a_pool_and_survive_its_deletion(each_api):
    api = each_api
    batch, truth = pool(api, 0, 1, 2)
    api.run("train")
    queries = ask(api, 6)
    assert all(
        query["sample"] == api.get(f"{M}/samples/{query['sample_id']}")["sample"] and query["reason"]
        for query in queries
    )
    assert [item["sample_id"] for item in api.items(f"{M}/queries")] == [
        query["sample_id"] for query in queries
    ]

    given = [{"sample_id": query["sample_id"], "label": truth[query["sample_id"]]} for query in queries]
    assert answer(api, *given) == {"accepted": 6, "pending_labels": 6}
    assert api.items(f"{M}/queries") == []
    assert api.run("update")["result"]["labels"] == 6
    api.call("DELETE", f"{M}/batches/{batch}")
    assert labels_at(api, 0, 1, 2) == ["kind0", "kind1", "kind2"]
    assert support(api) == len(truth)


def test_queries_start_from_no_version_and_never_repeat(api):
    _, truth = pool(api, 0)
    first = [query["sample_id"] for query in ask(api, 20)]
    answer(
        api,
        {"sample_id": first[0], "label": 1.0},
        {"sample_id": first[1], "action": "skip"},
        {"sample_id": first[2], "action": "irrelevant"},
    )
    rest = [query["sample_id"] for query in ask(api, 100, strategy="random")]
    assert sorted(first + rest) == sorted(truth)
    assert ask(api, 5) == []
    shown = [api.get(f"{M}/samples/{sample}") for sample in first[:3]]
    assert [(s["label"], s["skipped"], s["irrelevant"]) for s in shown] == [
        ("1", False, False),
        (None, True, False),
        (None, False, True),
    ]
    assert api.get(M)["pending_labels"] == 2
    assert "random" in problem(api.http.post(f"{M}/queries", json={"budget": 1, "strategy": "best"}), 422)


def test_a_jobs_samples_are_hidden_from_read_keys_and_go_with_their_batch(api):
    batch, _ = pool(api, 0)
    job = f"/v1/jobs/{api.run('queries', {'budget': 3})['id']}"
    assert [
        query["sample"] for query in api.call("GET", job, headers=api.bearer("read"))["result"]["queries"]
    ] == [None] * 3
    api.call("DELETE", f"{M}/batches/{batch}")
    assert api.get(job)["result"]["queries"] == []
    problem(api.http.post(f"{M}/labels", json={"labels": [{"sample_id": "s0", "label": "a"}]}), 410)


def test_generated_queries_are_marked(api):
    api.trained()
    queries = ask(api, 2, strategy="synthesis")
    assert queries
    assert all(
        (query["sample_id"], query["generated"], len(query["sample"])) == (None, True, 4) for query in queries
    )


def test_labels_are_corrected_withdrawn_and_pending_again_after_a_rollback(each_api):
    api = each_api
    _, truth = pool(api, 0, 1)
    api.run("train")
    for label in ("wrong", "right"):
        answer(api, {"sample_id": "s0", "label": label})
        assert api.run("update")["activated"]
        assert labels_at(api, 0) == [label]
    assert api.run("update")["version"] is None

    assert api.activate(2)["pending_labels"] == 1
    api.run("update")
    assert [item["labels"] for item in api.items(f"{M}/prototypes") if item["label"]] == [{"right": 1}]
    answer(api, {"sample_id": "s0", "action": "withdraw"})
    api.run("update")
    assert labels_at(api, 0) == [None]
    assert support(api) == len(truth)


def test_label_changes_stay_pending_through_jobs_that_dont_learn_them(api):
    batch = api.trained()
    answer(api, {"sample_id": f"{batch}:0", "label": "other"})
    api.run("update", {"batches": [api.upload(*blobs(2))]})
    api.run("merge", {"prototypes": [item["id"] for item in api.items(f"{M}/prototypes")[:2]]})
    assert api.get(M)["pending_labels"] == 1
    api.call("PATCH", f"{M}/batches/{batch}", {"excluded": True})
    assert api.get(M)["pending_labels"] == 0


def test_a_whole_prototype_is_labelled_without_its_data(each_api):
    api = each_api
    batch, _ = pool(api, 0, 1)
    api.run("train")
    api.call("DELETE", f"{M}/batches/{batch}")
    prototype = api.assign([[20, 0, 0, 0]])["results"][0]["prototype"]
    answer(api, {"prototype": prototype, "label": "whole"})
    assert api.get(f"{M}/prototypes/{prototype}")["pending_label"] == "whole"
    api.run("update")
    assert labels_at(api, 0, 1) == ["whole", None]
    assert api.get(f"{M}/prototypes/{prototype}")["pending_label"] is None
    answer(api, {"prototype": prototype, "action": "withdraw"})
    assert [item["id"] for item in api.items(f"{M}/prototypes") if item["pending_withdrawal"]] == [prototype]


def test_a_label_that_its_neighbours_contradict_is_doubted(api):
    batch = api.trained()
    answer(api, {"sample_id": f"{batch}:3", "label": "kind1"})
    (doubt,) = api.run("doubts")["result"]["doubts"]
    assert (doubt["sample_id"], doubt["label"], doubt["suggested"]) == (f"{batch}:3", "kind1", "kind0")


def test_answers_are_taken_all_or_none(api):
    pool(api, 0)
    good = {"sample_id": "s0", "label": "a"}
    for bad, status in (
        ({"sample_id": "nobody", "label": "a"}, 404),
        ({"sample_id": "s1"}, 422),
        ({"sample_id": "s1", "action": "skip", "label": "a"}, 422),
        ({"sample_id": "s1", "label": "a" * 300}, 413),
        ({"prototype": 0, "label": "a"}, 409),
    ):
        problem(api.http.post(f"{M}/labels", json={"labels": [good, bad]}), status)
    assert api.get(M)["pending_labels"] == 0


def test_open_queries_and_unlearned_labels_hold_their_samples(api):
    batch, _ = pool(api, 0)
    api.run("train")
    (query,) = ask(api, 1)
    api.call("PATCH", M, {"settings": {"retention": "until_learned", "grace_seconds": 0}})

    def status():
        api.sweep()
        return api.get(f"{M}/batches/{batch}")["status"]

    assert status() == "learned"
    answer(api, {"sample_id": query["sample_id"], "label": "a"})
    assert status() == "learned"
    api.run("update")
    assert status() == "erased"


def test_a_label_waits_while_its_batch_is_excluded(each_api):
    api = each_api
    batch, _ = pool(api, 0)
    api.run("train")
    answer(api, {"sample_id": "s0", "label": "first"}, {"sample_id": "s0", "label": "second"})
    api.call("PATCH", f"{M}/batches/{batch}", {"excluded": True})
    api.upload(blobs(1)[0])
    api.run("update")
    assert labels_at(api, 0) == [None]

    api.call("PATCH", f"{M}/batches/{batch}", {"excluded": False})
    assert api.get(M)["pending_labels"] == 1
    api.run("update")
    assert (labels_at(api, 0), api.get(M)["pending_labels"]) == (["second"], 0)
