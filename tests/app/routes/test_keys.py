import re

from sqlalchemy import event

from gmat_app.auth import RANK
from tests.harness.api import eventually, problem

OPEN = {"/healthz", "/readyz", "/metrics", "/v2/health/live", "/v2/health/ready"}

# The contract, stated apart from the routes. Any other route that changes something is an admin's.
SCORING = r"POST .*/(assign|reconstruct|explain|embed|infer)"
WRITE = (
    r"POST /v1/models/1/(batches|preview|labels|queries|doubts|similar|scorings)"
    r"|PATCH /v1/models/1/(prototypes|captures)/1|DELETE /v1/models/1/(queries|scorings/1)"
    r"|GET /v1/models/1/(samples(/1)?|(batches|emerging)/1/samples|prototypes/1/members|similar)"
    r"|GET /v1/models/1/(queries|captures|labels|doubts|losses|scorings/1/result)"
)


def needed(method, path):
    if path.startswith("/v1/admin/"):
        return "admin"
    if re.fullmatch(WRITE, f"{method} {path}"):
        return "write"
    return "read" if method == "GET" or re.fullmatch(SCORING, f"{method} {path}") else "admin"


def test_every_route_refuses_no_key_and_too_small_a_scope(api):
    documented = {
        (method.upper(), path) for path, item in api.app.openapi()["paths"].items() for method in item
    }
    mounted = {(method, route.path) for route in api.app.routes for method in route.methods or ()}
    routes = {
        (method, re.sub(r"\{[^}]*\}", "1", path))
        for method, path in documented | mounted
        if path.startswith(("/v1", "/v2")) and path not in OPEN and method != "HEAD"
    }
    assert len(routes) > 45
    keys = {scope: api.bearer(scope) for scope in RANK}
    for method, path in sorted(routes):
        for header in ("", "Bearer", "Bearer wrong", "Basic YTpi"):
            reply = api.http.request(method, path, content=b"{broken", headers={"Authorization": header})
            assert (reply.status_code, reply.headers["WWW-Authenticate"]) == (401, "Bearer"), (method, path)
        for scope, headers in keys.items():
            status = api.http.request(method, path, headers=headers).status_code
            assert status != 401
            assert (status == 403) == (RANK[scope] < RANK[needed(method, path)]), (method, path, scope)
    for path in OPEN:
        assert api.http.get(path, headers={"Authorization": ""}).status_code == 200


def test_a_key_works_at_once_on_another_replica_and_is_revoked_there(make_api, database_url):
    one, other = make_api(database_url=database_url), make_api(database_url=database_url)
    key = one.call("POST", "/v1/admin/keys", {"name": "app", "scope": "write"})
    headers = {"Authorization": f"Bearer {key['key']}"}
    assert other.call("GET", "/v1/me", headers=headers) == {
        "id": key["id"],
        "name": "app",
        "scope": "write",
        "models": None,
    }
    assert [set(item) for item in one.items("/v1/admin/keys")] == [
        {"id", "name", "scope", "models", "created_at"}
    ]

    one.call("DELETE", f"/v1/admin/keys/{key['id']}")
    problem(one.http.get("/v1/me", headers=headers), 401)
    eventually(lambda: other.http.get("/v1/me", headers=headers).status_code == 401, "the revocation", 10)
    problem(one.http.delete(f"/v1/admin/keys/{key['id']}"), 404)


def test_a_key_is_stored_hashed_and_checked_without_the_database(api):
    headers = api.bearer("read")
    secret = headers["Authorization"].split()[1].encode()
    assert not any(secret in file.read_bytes() for file in api.settings.data_dir.iterdir())

    reads = []
    event.listen(api.db.engine, "before_cursor_execute", lambda *args: reads.append("FROM keys" in args[2]))
    for _ in range(100):
        api.call("GET", "/v1/me", headers=headers)
    assert sum(reads) < 30  # only the refresh, once a second


def test_what_admins_change_is_audited(each_api):
    api = each_api
    headers = api.bearer("admin") | {"X-Request-ID": "trace-1"}
    api.call("POST", "/v1/models", {"name": "m"}, headers=headers)
    batch = api.upload([[1, 2]])
    api.call("DELETE", f"/v1/models/m/batches/{batch}")
    problem(api.http.delete("/v1/models/other"), 404)
    api.call("DELETE", "/v1/models/m")

    records = api.items("/v1/admin/audit", order="asc")
    assert [record["action"] for record in records] == [
        "create_key",
        "create_model",
        "delete_batch",
        "delete_model",
    ]
    assert (records[1]["key_id"], records[1]["request_id"]) == (records[0]["details"]["id"], "trace-1")
    assert (records[2]["target"], records[2]["details"]) == (
        f"/v1/models/m/batches/{batch}",
        {"unlearned_rows": 1, "unlearned_labels": 0},
    )
