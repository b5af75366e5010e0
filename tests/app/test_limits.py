"""Limits on work in flight, with requests whose bodies don't end."""

import anyio
import httpx
import pytest

from gmat_app import uploads
from tests.harness.api import problem


def while_one_stalls(api, stalled_path, other_path):
    """The replies to a request that sends half of its body, and to another made meanwhile."""

    async def both():
        started, answered, replies = anyio.Event(), anyio.Event(), {}

        async def half():
            yield b'{"samples": '
            started.set()
            await (answered.wait() if other_path else anyio.sleep_forever())

        async def other():
            await started.wait()
            replies["other"] = await client.post(other_path, json={"samples": [[1]]})
            answered.set()

        transport = httpx.ASGITransport(api.app)
        headers = {"Authorization": api.http.headers["Authorization"], "Content-Type": "application/json"}
        async with (
            httpx.AsyncClient(transport=transport, base_url="http://test", headers=headers) as client,
            anyio.create_task_group() as tasks,
        ):
            if other_path:
                tasks.start_soon(other)
            replies["stalled"] = await client.post(stalled_path, content=half())
        return replies

    return api.http.portal.call(both)


@pytest.mark.parametrize(("limit", "status"), [("max_uploads", 429), ("max_in_flight", 503)])
def test_work_past_a_limit_is_refused_until_a_place_is_free(make_api, limit, status):
    api = make_api(**{limit: 1})
    api.create()
    refused = while_one_stalls(api, "/v1/models/m/batches", "/v1/models/m/batches")["other"]
    problem(refused, status, "busy")
    assert refused.headers["Retry-After"]
    api.upload([[1]])


def test_an_upload_that_stalls_loses_its_place(make_api, monkeypatch):
    api = make_api(max_uploads=1)
    api.create()
    with monkeypatch.context() as patch:
        patch.setattr(uploads, "STALL_SECONDS", 0.05)
        problem(while_one_stalls(api, "/v1/models/m/batches", None)["stalled"], 408, "stalled")
    api.upload([[1]])
