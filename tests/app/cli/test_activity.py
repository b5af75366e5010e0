"""Activity, members and similar samples from the shell, with a real worker to wait for."""

import csv
from collections import Counter

import httpx
import pytest

from gmat.client import Client
from tests.harness.api import blobs


def dated(file, kinds, rows, day, prefix):
    samples = blobs(*kinds, rows=rows, seed=day)[0]
    with open(file, "w", newline="") as out:
        body = ([f"{prefix}{k}", f"2025-03-0{day}T23:30Z", "=Ada", *row] for k, row in enumerate(samples))
        csv.writer(out).writerows([["id", "when", "agent", "a", "b", "c", "d"], *body])
    return file, "--id-column", "id"


def test_from_a_volume_to_its_samples(gmat, name):
    gmat(
        "learn",
        name,
        *dated("old.csv", (0, 1), 60, 1, "o"),
        "--time-column",
        "when",
        "--meta-column",
        "agent",
    )
    today = dated("new.csv", (4,), 5, 2, "n")
    for _ in range(2):
        gmat("assign", name, *today, "--record")
    counts, novel = Counter(), Counter()
    for row in gmat("activity", name, "--zone", "Asia/Kolkata").rows:
        counts[row["start"]] += int(row["count"])
        novel[row["start"]] += int(row["novel"])
    assert counts == {"2025-03-02T00:00:00+05:30": 120, "2025-03-03T00:00:00+05:30": 5}
    assert novel["2025-03-03T00:00:00+05:30"] == 5

    listed = gmat("members", name, "--by", "typical", "--reverse", "--limit", 7, "--from", "2025-03-01")
    scores = [float(row["novelty_score"]) for row in listed.rows]
    assert scores == sorted(scores, reverse=True) and "7 of 120 samples" in listed.err
    (found,) = gmat("members", name, "--search", "o119").rows
    assert len(gmat("members", name, found["prototype"], "--limit", 0).rows) == 60
    near = gmat("neighbours", name, "o119", "--top", 3).rows
    assert [row["prototype"] for row in near] == [found["prototype"]] * 3
    alike = gmat("similar", name, "old.csv", "--id-column", "id", "--top", 1).rows
    assert [(row["similar_to"], row["id"]) for row in alike] == [(f"o{k}", f"o{k}") for k in range(120)]
    assert "time zone" in gmat("activity", name, "--zone", "Mars", status=1).err


def test_the_clients_retry_of_samples_without_ids_counts_once(service, name):
    answered = []

    def lose_the_first_reply(reply):
        answered.append(reply)
        if len(answered) == 1:
            raise httpx.ReadError("The network was cut.")

    with Client(service.url, service.key) as client:
        client.learn(name, blobs(0, 1)[0])
        client._api._http.event_hooks["response"].append(
            lambda reply: reply.url.path.endswith("/assign") and lose_the_first_reply(reply)
        )
        client.assign(name, blobs(0, rows=3)[0], record=True)
        assert len(answered) == 2
        assert sum(count.count for count in client.activity(name)) == 123
        with pytest.raises(ValueError, match="either samples or"):
            client.similar(name)
