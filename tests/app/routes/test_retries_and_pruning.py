"""Which versions pruning keeps, and what a retried import or a retried new key does."""

from tests.harness.api import blobs, problem

M, A = "/v1/models/m", "/v1/admin/models/m"


def test_pruning_keeps_the_versions_that_served_last(each_api):
    api = each_api
    api.trained()
    for kind in (2, 3):
        api.upload(*blobs(kind))
        api.run("update")
    api.activate(1)
    api.run("update")
    assert api.call("POST", f"{A}/prune", {"keep": 2}) == {"pruned": [2]}
    api.call("PATCH", M, {"settings": {"keep_versions": 1}})
    api.sweep()
    assert [each["status"] for each in api.items(f"{M}/versions")] == [
        "inactive",
        "pruned",
        "pruned",
        "active",
    ]


def test_a_retried_import_adds_one_version_and_a_retried_key_has_one_secret(each_api):
    api, once = each_api, {"Idempotency-Key": "once"}
    api.trained()
    file = api.http.get(f"{A}/versions/1/export").content

    def import_(headers):
        return api.call("POST", "/v1/admin/models/copy/import", content=file, headers=headers)["number"]

    assert [import_(once), import_({}), import_(once), import_({"Idempotency-Key": "other"})] == [1, 2, 1, 3]
    api.call("DELETE", "/v1/models/copy")
    assert import_(once) == 1

    lost, key = (
        api.call("POST", "/v1/admin/keys", {"name": "k", "scope": "read"}, headers=once) for _ in "12"
    )
    assert [each["id"] for each in api.items("/v1/admin/keys")] == [key["id"]]
    problem(api.http.get("/v1/me", headers={"Authorization": f"Bearer {lost['key']}"}), 401)
    api.call("GET", "/v1/me", headers={"Authorization": f"Bearer {key['key']}"})
    stranger = once | api.bearer("admin")
    assert (
        api.call("POST", "/v1/admin/keys", {"name": "k", "scope": "read"}, headers=stranger)["id"]
        != key["id"]
    )


def test_grow_says_when_the_limit_is_what_stopped_it(api):
    api.create()
    api.upload(blobs(0, 1, 2)[0])
    api.run("train")
    api.run("merge", {"prototypes": [0, 1]})
    api.call("PATCH", M, {"settings": {"max_prototypes": 2}})
    job = api.run("grow")
    assert job["version"] is None
    assert job["result"]["warnings"] == [
        "The model is at its limit: max_prototypes is 2. Raise it to split more."
    ]
    api.call("PATCH", M, {"settings": {"max_prototypes": 4}})
    result = api.run("grow")["result"]
    assert (result["prototypes"], result["warnings"]) == (3, [])
