"""The rules of docs/labels.md, one example at a time. `test_label_histories.py` mixes them."""

import pytest

from tests.app.routes.test_labels import M, answer, ask, labels_at, pool
from tests.harness.api import blobs, problem


def prototype_of(api, kind):
    return api.assign([[20.0 * (i == kind) for i in range(4)]])["results"][0]["prototype"]


def name(api, kind, text):
    api.call("PATCH", f"{M}/prototypes/{prototype_of(api, kind)}", {"name": text})


def names(api):
    return sorted((item["support"], item["name"] or "") for item in api.items(f"{M}/prototypes"))


def answer_as(api, labeller, **fields):
    return api.http.post(f"{M}/labels", json={"labels": [fields], "labeller": labeller})


def test_doubts_are_stored_until_each_is_corrected_or_kept(each_api):
    api = each_api
    api.create()
    samples, labels = blobs(0, 1)
    api.upload(samples, ["kind1"] * 2 + labels[2:-1] + ["kind0"], ids=[f"s{row}" for row in range(120)])
    api.run("train")
    assert api.get(f"{M}/doubts") == {"items": [], "next": None, "checked_at": None}
    api.run("doubts")
    first = api.get(f"{M}/doubts", limit=2)
    listed = first["items"] + api.items(f"{M}/doubts", cursor=first["next"])
    assert {d["sample_id"]: d["suggested"] for d in listed} == {"s0": "kind0", "s1": "kind0", "s119": "kind1"}

    answer(api, {"sample_id": "s0", "label": "kind0"}, {"sample_id": "s1", "action": "keep"})
    assert [doubt["sample_id"] for doubt in api.items(f"{M}/doubts")] == ["s119"]
    assert [api.get(f"{M}/samples/s1")[field] for field in ("label", "kept")] == ["kind1", True]
    api.run("update")
    assert api.assign(samples[:1])["results"][0]["label"] == "kind0"
    assert [doubt["sample_id"] for doubt in api.run("doubts")["result"]["doubts"]] == ["s119"]
    problem(api.http.get(f"{M}/doubts", headers=api.bearer("read")), 403)


def test_a_prototypes_label_replaces_earlier_words_and_no_later_ones(each_api):
    api = each_api
    batch = api.trained()
    whole = prototype_of(api, 0)
    answer(api, {"sample_id": f"{batch}:0", "label": "before"}, {"prototype": whole, "label": "whole"})
    answer(api, {"sample_id": f"{batch}:1", "label": "after"})
    assert api.run("update")["result"]["labels"] == 3
    shown = [api.get(f"{M}/samples/{batch}:{row}") for row in (0, 1, 2, 60)]
    assert [(each["label"], each["labelled_through"], each["label_pending"]) for each in shown] == [
        ("whole", whole, False),
        ("after", None, False),
        ("whole", whole, False),
        ("kind1", None, False),
    ]
    assert labels_at(api, 0, 1) == ["whole", "kind1"]
    assert api.get(f"{M}/prototypes/{whole}")["labels"]["whole"] > 0.95
    assert api.activate(1)["pending_labels"] == 3


def test_a_pending_label_stays_out_of_what_its_prototype_is_merged_with(api):
    api.trained()
    ids = [prototype_of(api, kind) for kind in (0, 1)]
    job = api.submit("merge", {"prototypes": ids})
    answer(api, {"prototype": ids[0], "label": "whole"})
    assert api.wait(job)["activated"]
    api.run("update")
    assert labels_at(api, 0, 1) == ["whole", "kind1"]


def test_a_label_given_while_a_merge_runs_is_not_lost(api, monkeypatch):
    from gmat import GMAT

    api.trained()
    ids, merge = [prototype_of(api, kind) for kind in (0, 1)], GMAT.merge

    def interrupted(model, prototypes):
        monkeypatch.undo()
        answer(api, {"prototype": ids[0], "label": "late"})
        return merge(model, prototypes)

    monkeypatch.setattr(GMAT, "merge", interrupted)
    api.run("merge", {"prototypes": ids})
    assert labels_at(api, 0, 1) == ["late", "kind1"]


def test_names_pass_on_as_the_dry_runs_say(api):
    api.create()
    api.upload(*blobs(0, rows=90))
    api.upload(*blobs(1, 2))
    api.run("train")
    for kind, text in enumerate(["large", "small", "apart"]):
        name(api, kind, text)
    ids = [prototype_of(api, kind) for kind in (0, 1)]
    losses = api.get(f"{M}/losses", action="merge", prototype=ids)
    assert [(each["name"], each["fate"]) for each in losses["names"]] == [
        ("large", "kept"),
        ("small", "lost"),
    ]
    assert "'small'" in losses["summary"]
    assert "'small' was retired" in api.run("merge", {"prototypes": ids})["result"]["warnings"][0]
    assert names(api) == [(60, "apart"), (150, "large")]

    assert api.get(f"{M}/losses", action="grow", prototype=prototype_of(api, 0))["summary"] == ""
    api.run("grow", {"prototype": prototype_of(api, 0)})
    assert names(api) == [(60, ""), (60, "apart"), (90, "large")]

    answer(api, {"prototype": prototype_of(api, 2), "label": "whole"})
    losses = api.get(f"{M}/losses", action="train")
    fates = sorted((each["name"], each["fate"]) for each in losses["names"])
    assert fates == [("apart", "uncertain"), ("large", "uncertain"), ("small", "lost")]
    assert "prototype names (3)" in losses["summary"]
    assert [each["label"] for each in losses["labels"]] == ["whole"]
    api.run("train", {"replace": True})
    assert names(api) == [(60, ""), (60, "apart"), (90, "large")]


def test_erasing_says_first_which_unlearned_labels_it_takes(api):
    learned = api.trained()
    new = api.upload(blobs(2, rows=3)[0], ["a", "b", None], ids=["x", "y", "z"])
    assert api.get(f"{M}/losses", action="erase", batch=learned)["summary"] == ""
    answer(api, *({"sample_id": sample, "label": "c"} for sample in (f"{learned}:0", "y", "z")))
    losses = api.get(f"{M}/losses", action="erase", batch=[learned, new])
    assert (losses["unlearned_rows"], losses["unlearned_labels"]) == (3, 4)
    assert [each["sample_id"] for each in losses["labels"]] == [f"{learned}:0", "y", "z"]


@pytest.mark.parametrize(
    ("query", "status"),
    [("merge&prototype=0", 422), ("erase", 422), ("erase&batch=none", 404), ("grow&prototype=99", 404)],
)
def test_a_dry_run_refuses_what_the_action_would(api, query, status):
    api.trained()
    problem(api.http.get(f"{M}/losses?action={query}"), status)


def test_pending_labels_are_suggested_and_slips_of_them_warn(api):
    batch = api.trained()
    api.upload(blobs(2, rows=2)[0], ["refund", "refund"])
    assert "warnings" not in answer(api, {"sample_id": f"{batch}:0", "label": "invoice"})
    assert [tuple(item.values()) for item in api.items(f"{M}/labels")] == [
        ("invoice", False, 1),
        ("kind0", True, 0),
        ("kind1", True, 0),
        ("refund", False, 2),
    ]
    for slip, like in (("Kind0", "kind0"), ("refnud", "refund"), ("invoices", "invoice")):
        assert repr(like) in answer(api, {"sample_id": f"{batch}:1", "label": slip})["warnings"][0]


def test_two_people_get_different_questions_and_each_resumes_their_own(each_api):
    api = each_api
    pool(api, 0)
    asked = {who: [query["sample_id"] for query in ask(api, 3, labeller=who)] for who in ("ann", "bob")}
    assert len({*asked["ann"], *asked["bob"]}) == 6
    assert [query["sample_id"] for query in api.items(f"{M}/queries", labeller="bob")] == asked["bob"]
    api.call("DELETE", f"{M}/queries", params={"labeller": "bob"})
    assert [query["sample_id"] for query in api.items(f"{M}/queries")] == asked["ann"]


def test_nobody_overwrites_another_unawares(api):
    pool(api, 0)
    for _ in range(2):  # a retry
        assert answer_as(api, "ann", sample_id="s0", label="a", expected=None).is_success
    refusal = problem(answer_as(api, "bob", sample_id="s0", label="b", expected=None), 409, "label_changed")
    assert "'a', from ann" in refusal
    shown = api.get(f"{M}/samples/s0")
    assert (shown["label"], shown["labelled_by"], shown["label_pending"]) == ("a", "ann", True)
    assert "warnings" not in answer_as(api, "bob", sample_id="s0", label="b", expected="a").json()
    assert "'b', from bob" in answer_as(api, "ann", sample_id="s0", label="c").json()["warnings"][0]
    problem(answer_as(api, "ann", sample_id="s1", action="keep"), 409, "no_label")

    api.run("train")
    whole = prototype_of(api, 0)
    problem(answer_as(api, "bob", prototype=whole, label="d", expected=None), 409, "label_changed")
    assert answer_as(api, "bob", prototype=whole, label="d", expected="c").is_success
    name(api, 0, "first")
    late = api.http.patch(f"{M}/prototypes/{whole}", json={"name": "second", "expected": None})
    assert "'first'" in problem(late, 409, "name_changed")


def test_swapped_labels_hold_the_version_and_a_new_label_for_a_known_kind_warns(api):
    api.trained()
    api.upload(blobs(0, rows=20, seed=1)[0], ["again"] * 20)
    assert "learned as 'kind0'" in api.run("update")["result"]["warnings"][0]
    api.upload(blobs(1, rows=20, seed=1)[0], ["kind0"] * 20)
    assert not api.run("update")["activated"]
