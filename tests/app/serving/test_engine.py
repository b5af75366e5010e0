"""Requests that arrive together: shared products, and refusals past the limits."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import httpx
import numpy as np
import pytest

from gmat import GMAT
from gmat_app.serving import engine
from tests.harness.api import blobs, eventually, problem
from tests.harness.scoring import fitted, metric, publish

ROWS = blobs(0, 1, 5, rows=40, seed=1)[0]


def client_of(api):
    return httpx.AsyncClient(
        transport=httpx.ASGITransport(api.app), base_url="http://app", headers=api.http.headers
    )


def together(api, requests):
    """Send (query, samples) pairs in one turn of the app's event loop."""

    async def send():
        async with client_of(api) as http:
            posts = [http.post(f"/v1/models/m/assign?{q}", json={"samples": rows}) for q, rows in requests]
            return await asyncio.gather(*posts)

    return api.http.portal.call(send)


@contextmanager
def stalled(api, monkeypatch, count):
    """Holds that many large requests in flight."""
    proceed, assign = threading.Event(), GMAT.assign

    def slowly(self, samples, **options):
        if len(samples) == len(ROWS):
            proceed.wait()
        return assign(self, samples, **options)

    monkeypatch.setattr(GMAT, "assign", slowly)
    monkeypatch.setattr(api.app.state.engine.heavy, "_max_rows", len(ROWS))  # a thread for each
    with ThreadPoolExecutor(count) as pool:
        held = [pool.submit(api.assign, ROWS) for _ in range(count)]
        try:
            eventually(lambda: api.app.state.engine.requests == count)
            yield
        finally:
            proceed.set()
    assert all(len(request.result()["results"]) == len(ROWS) for request in held)


def refused(api, rows):
    reply = api.http.post("/v1/models/m/assign", json={"samples": rows})
    return problem(reply, 429, "busy") and reply.headers["Retry-After"]


@pytest.mark.parametrize(("rows", "most"), [(1, engine.LIGHT_BATCH_ROWS), (110, engine.HEAVY_BATCH_ROWS)])
def test_an_answer_does_not_depend_on_its_neighbours(api, monkeypatch, rows, most):
    publish(api, fitted(0, 1))
    publish(api, fitted(0, 1, 2))
    rng = np.random.default_rng(0)
    queries = ["", "", "version=1", "false_alarm_rate=0.9"]
    requests = [(queries[i % 4], rng.permutation(ROWS)[: rows + i % 5].tolist()) for i in range(80)]
    alone = [together(api, [request])[0].json() for request in requests]

    sizes, assign = [], GMAT.assign
    monkeypatch.setattr(GMAT, "assign", lambda self, x, **kw: sizes.append(len(x)) or assign(self, x, **kw))
    wrong, *replies = together(api, [("", [[1, 2]]), *requests])
    problem(wrong, 422)
    assert rows + 4 < max(sizes) <= most
    for reply, expected in zip(replies, alone, strict=True):
        assert reply.json()["version"] == expected["version"]
        assert reply.json()["results"] == [pytest.approx(result) for result in expected["results"]]
    assert metric(api, "gmat_scored_rows_total") == 2 * sum(sizes)


@pytest.mark.parametrize("rows", [1, 100])
def test_a_failure_in_a_shared_product_reaches_every_request(api, monkeypatch, rows):
    publish(api, fitted(0, 1))
    monkeypatch.setattr(GMAT, "assign", lambda *_, **__: 1 / 0)
    assert [reply.status_code for reply in together(api, [("", ROWS[:rows])] * 3)] == [500] * 3
    assert api.app.state.engine.requests == 0


def test_a_burst_past_the_limit_is_partly_refused(make_api):
    api = make_api(max_in_flight=4)
    publish(api, fitted(0, 1))
    statuses = [reply.status_code for reply in together(api, [("", ROWS[:1])] * 10)]
    assert sorted(statuses) == [200] * 4 + [429] * 6


def test_slow_requests_fill_the_limit_and_then_free_it(make_api, monkeypatch):
    api = make_api(max_in_flight=2)
    publish(api, fitted(0, 1))
    with stalled(api, monkeypatch, 2):
        assert refused(api, ROWS[:1])
        assert api.http.get("/healthz").is_success
    assert api.assign(ROWS[:1])["version"] == 1


def test_a_long_wait_for_threads_refuses_only_work_that_needs_one(api, monkeypatch):
    publish(api, fitted(0, 1))
    with stalled(api, monkeypatch, engine.THREADS + 1):
        threads = api.app.state.engine.threads
        eventually(lambda: threads.statistics().tasks_waiting)
        monkeypatch.setattr(engine, "LONGEST_WAIT_SECONDS", 0)
        assert refused(api, ROWS[:100])
        assert api.assign(ROWS[:1])["version"] == 1


def test_bodies_in_flight_are_limited_together(make_api, monkeypatch):
    api = make_api(max_body_bytes=6000)
    publish(api, fitted(0, 1))
    monkeypatch.setattr(engine, "BODIES_IN_FLIGHT", 1)
    with stalled(api, monkeypatch, 1):
        eventually(lambda: api.app.state.engine.body_bytes)
        assert refused(api, ROWS[:100])
    assert api.app.state.engine.body_bytes == 0


def test_a_body_that_stalls_gives_up_its_place(api, monkeypatch):
    monkeypatch.setattr(engine, "BODY_SECONDS", 0.05)

    async def body():
        yield b'{"samples": ['
        await asyncio.Event().wait()

    async def send():
        async with client_of(api) as http:
            return await http.post("/v1/models/m/assign", content=body())

    problem(api.http.portal.call(send), 422, "incomplete_body")
    assert api.app.state.engine.requests == api.app.state.engine.body_bytes == 0
