from collections import Counter
from datetime import UTC, datetime

import numpy as np
import pytest

from tests.harness.api import blobs

M = "/v1/models/m"
MARCH = datetime(2025, 3, 1, tzinfo=UTC).timestamp()


class Store:
    """Uploads dated samples and remembers them, to count them again by `assign`."""

    def __init__(self, api):
        self.api, self.batches = api, {}

    def send(self, samples, *, labels=None, ids=None, times=None, meta=None):
        if times is None:
            times = (
                MARCH + np.random.default_rng(len(self.batches)).uniform(0, 5 * 86400, len(samples))
            ).round()
        body = {
            "samples": samples,
            "labels": labels,
            "ids": ids,
            "times": list(map(float, times)),
            "meta": meta,
        }
        batch = self.api.call("POST", f"{M}/batches", body)["id"]
        self.batches[batch] = body
        return batch

    def train(self, *kinds, **settings):
        self.api.create(**settings)
        samples, labels = blobs(*kinds or (0, 1))
        batch = self.send(samples, labels=labels)
        self.api.run("train")
        return batch

    def recount(self):
        """By day and prototype."""
        return Counter(
            (datetime.fromtimestamp(time, UTC).date().isoformat(), result["prototype"])
            for body in self.batches.values()
            for time, result in zip(body["times"], self.api.assign(body["samples"])["results"], strict=True)
        )

    def counts(self, **params):
        """The same, as the activity has it."""
        reply = self.api.get(f"{M}/activity", **params)
        assert not reply["behind"]
        return {(item["start"][:10], item["prototype"]): item["count"] for item in reply["items"]}

    def totals(self, field="count", **params):
        """By prototype."""
        totals = Counter()
        for item in self.api.items(f"{M}/activity", **params):
            totals[item["prototype"]] += item[field]
        return +totals

    def record(self, samples, *, headers=None, params=None, **fields):
        params = {"record": True} | (params or {})
        return self.api.call(
            "POST", f"{M}/assign", {"samples": samples, **fields}, params=params, headers=headers
        )

    def prototype_of(self, kind):
        return self.api.assign(blobs(kind, rows=1)[0])["results"][0]["prototype"]


@pytest.fixture
def store(api):
    return Store(api)


@pytest.fixture
def each_store(each_api):
    return Store(each_api)
