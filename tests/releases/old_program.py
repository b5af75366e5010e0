"""A user's program for release 0.1.0, which `upgrade.py` runs with that release's client."""

import json
import sys

import numpy as np

from gmat.client import Client

RNG = np.random.default_rng(0)


def vectors(*kinds, rows=40):
    return np.vstack([20 * np.eye(4)[kind] + RNG.normal(size=(rows, 4)) for kind in kinds])


def table(*kinds, rows=40):
    plans = np.repeat([f"plan{kind}" for kind in kinds], rows).tolist()
    return [
        {"plan": plan, **dict(zip("abcd", row, strict=True))}
        for plan, row in zip(plans, vectors(*kinds, rows=rows).tolist(), strict=True)
    ]


def images(*kinds, rows=40):
    return (10 * vectors(*kinds, rows=rows) + 40).repeat(16, axis=1).reshape(-1, 8, 8).astype(np.uint8)


MAKERS = {"vectors": vectors, "table": table, "images": images}


def labels(*kinds):
    return np.repeat([f"kind{kind}" for kind in kinds], 40).tolist()


def learn(client):
    for name, make in MAKERS.items():
        client.learn(name, make(0, 1), labels(0, 1), ids=range(80))
        client.learn(name, make(2), labels(2))
        client.rename(name, client.prototypes(name)[0].id, "the first")
        client.upload(name, make(3), labels(3))  # left pending
    return client.create_key("reader", "read").key


def read(client):
    found = {}
    for name, make in MAKERS.items():
        probes = make(0, 1, 2, 3, rows=2)
        replies = [
            *(score(name, probes) for score in (client.assign, client.explain, client.reconstruct)),
            client.assign(name, probes, version=1),
            client.model(name),
            client.sample(name, "7"),
            *client.prototypes(name, profiles=True),
            *client.versions(name),
            *client.batches(name),
            *client.jobs(name),
        ]
        found[name] = [reply.model_dump(mode="json") for reply in replies]
    return found


def learn_on(client):
    found = {}
    for name, make in MAKERS.items():
        client.update(name)
        found[name] = [result.label for result in client.assign(name, make(0, 1, 2, 3, rows=1)).results]
    return found


with Client() as connection:
    print(json.dumps([globals()[step](connection) for step in sys.argv[1:]]))
