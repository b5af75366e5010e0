import io
from dataclasses import replace
from importlib.util import find_spec

import numpy as np
from PIL import Image

from gmat import GMAT
from tests.harness.api import blobs, problem
from tests.harness.processes import missing

M, A = "/v1/models/m", "/v1/admin/models/m"


def by_label(api, **params):
    return {item["label"]: item for item in api.items(f"{M}/prototypes", **params)}


def test_a_prototype_is_described_named_and_sampled(each_api):
    api = each_api
    batch = api.trained()
    listed = by_label(api)["kind1"]
    assert (listed["support"], listed["created_in"], listed["name"]) == (60, 1, None)
    assert listed["mean"] is None
    path = f"{M}/prototypes/{listed['id']}"

    assert api.call("PATCH", path, {"name": " =1+1 <i>"})["name"] == "=1+1 <i>"
    assert api.assign([[0, 20, 0, 0]])["results"][0]["name"] == "=1+1 <i>"
    shown = api.get(path)
    assert np.allclose(shown["mean"], [0, 20, 0, 0], atol=0.5)
    assert np.allclose(shown["spread"], 1, atol=0.5)
    assert by_label(api, profiles=True)["kind1"]["mean"] == shown["mean"]
    generated = api.get(f"{path}/samples", n=50)["samples"]
    assert {result["prototype"] for result in api.assign(generated)["results"]} == {listed["id"]}
    problem(api.http.get(f"{path}/image"), 409, "no_picture")
    problem(api.http.get(f"{M}/prototypes/999"), 404, "unknown_prototype")

    assert [api.get(f"{M}/samples/{example['sample_id']}")["label"] for example in shown["examples"]] == [
        "kind1"
    ] * 5
    assert api.call("GET", path, headers=api.bearer("read"))["examples"] is None
    api.call("DELETE", f"{M}/batches/{batch}")
    assert api.get(path)["examples"] == []


def test_prototypes_are_paged(api):
    api.trained(0, 1, 2)
    first = api.get(f"{M}/prototypes", limit=2)
    rest = api.get(f"{M}/prototypes", limit=2, cursor=first["next"])
    assert first["items"] + rest["items"] == api.items(f"{M}/prototypes")
    assert (len(rest["items"]), rest["next"]) == (1, None)


def test_merge_and_grow_retire_only_the_ids_that_they_replace(each_api):
    api = each_api
    api.trained(0, 1, 2)
    a, b, other = (by_label(api)[f"kind{kind}"]["id"] for kind in range(3))
    problem(api.http.post(f"{A}/merge", json={"prototypes": [a, a]}), 422)
    problem(api.http.post(f"{A}/merge", json={"prototypes": [a, 999]}), 404, "unknown_prototype")

    (merged,) = api.run("merge", {"prototypes": [a, b]})["result"]["added"]
    assert [item["id"] for item in api.items(f"{M}/prototypes")] == [other, merged]
    retired = api.get(f"{M}/prototypes/{a}")
    assert (retired["retired"], retired["replaced_by"]) == (True, [merged])
    assert f"replaced by {merged}." in problem(api.http.post(f"{A}/grow", json={"prototype": a}), 404)

    children = api.run("grow", {"prototype": merged, "max_splits": 1})["result"]["added"]
    tree = {node["id"]: node for node in api.items(f"{M}/tree")}
    assert [(tree[child]["parent"], tree[child]["created_in"]) for child in children] == [(merged, 3)] * 2
    assert tree[merged]["replaced_by"] == tree[a]["replaced_by"] == children
    assert not tree[other]["retired"]
    assert api.get(M)["pending_rows"] == 0


def test_an_id_retired_by_train_says_where_its_samples_went(api):
    api.trained()
    first = by_label(api)
    api.run("train")
    api.run("train")
    last = by_label(api)
    for label, old in first.items():
        assert api.get(f"{M}/prototypes/{old['id']}")["replaced_by"] == [last[label]["id"]] != [old["id"]]


def test_each_train_from_one_version_keeps_its_own_replacements(api):
    api.trained()
    old = by_label(api)["kind0"]["id"]
    api.run("train")
    api.activate(1)
    api.run("train")
    for version in (2, 3):
        new = by_label(api, version=version)["kind0"]["id"]
        assert api.get(f"{M}/prototypes/{old}", version=version)["replaced_by"] == [new]

    api.run("train")  # retires `new`, which version 1 never had
    assert "?version=3" in problem(api.http.get(f"{M}/prototypes/{new}?version=1"), 404)


def test_grow_without_the_data_says_that_it_used_replay(api):
    api.call("DELETE", f"{M}/batches/{api.trained(0, 1)}")
    (merged,) = api.run("merge", {"prototypes": [item["id"] for item in by_label(api).values()]})["result"][
        "added"
    ]
    report = api.run("grow")["result"]
    assert (report["retired"], len(report["added"])) == ([merged], 2)
    assert report["replayed"] > 0
    assert "replay" in " ".join(report["warnings"]).lower()
    assert set(by_label(api)) == {"kind0", "kind1"}


def test_the_map_puts_samples_by_their_prototypes(api):
    api.trained(0, 1, 2)
    atlas = api.get(f"{M}/map")
    centres = {point["id"]: np.array([point["x"], point["y"]]) for point in atlas["prototypes"]}
    assert (len(centres), len(atlas["samples"])) == (3, 180)
    for point in atlas["samples"]:
        assert point["prototype"] == min(
            centres, key=lambda i: np.hypot(*centres[i] - (point["x"], point["y"]))
        )
    assert api.call("GET", f"{M}/map", headers=api.bearer("read"))["samples"] == []


def test_an_image_prototype_is_a_png_of_its_mean(api):
    api.create()
    images = np.random.default_rng(0).integers(0, 20, (80, 8, 8))
    images[:, :4] += 230
    api.upload(images.tolist())
    api.run("train")
    reply = api.http.get(f"{M}/prototypes/{api.items(f'{M}/prototypes')[0]['id']}/image")
    pixels = np.asarray(Image.open(io.BytesIO(reply.content)))
    assert (reply.headers["content-type"], pixels.shape) == ("image/png", (8, 8))
    assert pixels[:4].min() > 200 > 50 > pixels[4:].max()


def test_a_text_prototype_keeps_its_words_but_not_its_examples(api):
    if not find_spec("transformers"):
        missing("The text extra")
    api.create()
    places, days = ("shop", "station", "airport", "hotel"), ("Monday", "Tuesday", "Friday")
    cards = [f"I lost my card at the {place} on {day}" for place in places for day in days]
    refunds = [f"Where is the refund from the {place} due on {day}" for place in places for day in days]
    batch = api.upload(cards + refunds, ["card"] * 12 + ["refund"] * 12)
    api.run("train")
    path = f"{M}/prototypes/{by_label(api)['card']['id']}"
    shown = api.get(path)
    assert "card" in shown["words"]
    assert {example["sample"] for example in shown["examples"]} < set(cards)
    assert len(shown["examples"]) == 5
    api.call("DELETE", f"{M}/batches/{batch}")
    assert (api.get(path)["words"], api.get(path)["examples"]) == (shown["words"], [])

    file = api.http.get(f"{A}/versions/1/export").content
    assert api.call("POST", f"{A}/import", content=file)["status"] == "active"
    foreign = GMAT.from_bytes(file)
    foreign.space.backbone = replace(foreign.space.backbone, fingerprint="0" * 64)
    problem(
        api.http.post("/v1/admin/models/new/import", content=foreign.to_bytes()), 503, "backbone_mismatch"
    )
    problem(api.http.get("/v1/models/new"), 404)


def test_a_prototype_that_buds_stays_current_with_its_name_and_label(api):
    api.trained()
    before = {item["id"]: item["label"] for item in api.items(f"{M}/prototypes")}
    for prototype in before:
        api.call("PATCH", f"{M}/prototypes/{prototype}", {"name": f"old {prototype}"})
    api.upload(blobs(2)[0])
    result = api.run("update")["result"]
    (bud,) = result["added"]
    tree = {node["id"]: node for node in api.items(f"{M}/tree")}
    number = tree[bud]["parent"]
    parent = api.get(f"{M}/prototypes/{number}")
    assert (result["retired"], parent["retired"], parent["replaced_by"]) == ([], False, [])
    assert (parent["name"], parent["label"], parent["support"]) == (f"old {number}", before[number], 60)
    assert len(parent["examples"]) == 5
    assert (tree[bud]["name"], tree[bud]["label"]) == (None, None)
    assert [point["id"] for point in api.get(f"{M}/map")["prototypes"]] == [*before, bud]
    assert len(api.run("queries", {"budget": 2})["result"]["queries"]) == 2

    def labels():
        return {item["id"]: item["label"] for item in api.items(f"{M}/prototypes")}

    api.call("POST", f"{M}/labels", {"labels": [{"prototype": number, "label": "parent's"}]})
    taught = api.run("update")["version"]
    assert labels() == before | {number: "parent's", bud: None}

    (merged,) = api.run("merge", {"prototypes": list(before)})["result"]["added"]
    assert api.get(f"{M}/prototypes/{number}")["replaced_by"] == [merged]
    assert set(labels()) == {merged, bud}

    api.activate(taught)
    api.run("train", {"replace": True})
    heirs = [api.get(f"{M}/prototypes/{old}")["replaced_by"] for old in (number, bud)]
    assert [len(each) for each in heirs] == [1, 1]
    assert heirs[0] != heirs[1]
