"""Visual inspection: 5,000 unlabelled images, 50 labels to spend, and a new kind of part midway.

Start `gmat serve`, then run `python examples/visual_inspection.py`. It needs `tritonclient[http]`.
"""

import argparse
from typing import Any
from urllib.parse import urlsplit

import numpy as np
import tritonclient.http as triton
from numpy.typing import NDArray

from gmat.client import Client

SIDE = 28
FAMILIAR = ["washer", "nut", "screw", "bracket"]


def photograph(part: str, rng: np.random.Generator) -> NDArray[Any]:
    """A made-up picture of a part on a belt: at any angle, a little off centre, unevenly lit and grainy."""
    down, across = (np.indices((SIDE, SIDE)) - SIDE / 2 + rng.normal(0, 0.7, (2, 1, 1))) / rng.uniform(9, 11)
    point = (across + 1j * down) * np.exp(2j * np.pi * rng.random())
    x, y, radius, angle = point.real, point.imag, np.abs(point), np.angle(point)
    shape = {
        "washer": (radius < 1) & (radius > 0.65),
        "nut": (radius * np.cos(angle % (np.pi / 3) - np.pi / 6) < 0.75) & (radius > 0.3),
        "screw": (abs(x) < 1) & (abs(y) < np.where(x > 0.7, 0.45, 0.15)),
        "bracket": (np.maximum(abs(x), abs(y)) < 0.8) & (np.maximum(x, y) > 0.4),
        "gear": (radius < np.where(np.cos(8 * angle) > 0, 1.15, 0.6)) & (radius > 0.15),
    }[part]
    return (shape * rng.uniform(170, 230) + rng.normal(20, 6, shape.shape)).clip(0, 255).astype(np.uint8)


def belt(parts: list[str], count: int, rng: np.random.Generator) -> tuple[NDArray[Any], NDArray[Any]]:
    drawn = rng.choice(parts, count)
    return np.stack([photograph(part, rng) for part in drawn]), drawn


def score_with_triton(url: str, key: str, model: str, version: int, images: NDArray[Any]) -> NDArray[Any]:
    samples = triton.InferInput("samples", images.shape, "UINT8").set_data_from_numpy(images)
    address = urlsplit(url)
    with triton.InferenceServerClient(address.netloc, ssl=address.scheme == "https") as server:
        reply = server.infer(model, [samples], str(version), headers={"Authorization": f"Bearer {key}"})
    return np.array([label.decode() for label in reply.as_numpy("label")])


def run(client: Client, model: str, count: int) -> dict[str, float]:
    rng = np.random.default_rng(0)
    truth: dict[str | None, str] = {}  # stands in for the person who answers the queries

    def arrive(parts: list[str], number: int, labels: int) -> int:
        images, names = belt(parts, number, rng)
        ids = [f"part-{len(truth) + row}" for row in range(number)]
        truth.update(zip(ids, names, strict=True))
        client.learn(model, images, ids=ids)
        queries = client.query(model, labels)
        print(f"{number:,} images arrived. The first of {len(queries)} queries: {queries[0].reason}")
        job = client.teach(model, {query.sample_id: truth[query.sample_id] for query in queries})
        assert job.version is not None and job.activated
        return job.version

    def accuracy(parts: list[str]) -> float:
        images, names = belt(parts, 500, rng)
        return float(np.mean([result.label for result in client.assign(model, images).results] == names))

    client.create(model)
    pinned = arrive(FAMILIAR, count, labels=35)
    first = accuracy(FAMILIAR)
    gears, _ = belt(["gear"], 200, rng)
    flagged = float(np.mean([result.is_novel for result in client.assign(model, gears).results]))
    print(
        f"With 35 labels it is {first:.1%} right. It flags {flagged:.0%} of gears, which it has never seen."
    )

    arrive([*FAMILIAR, "gear"], count // 5, labels=15)
    old, new = accuracy(FAMILIAR), accuracy(["gear"])
    print(f"With 50 labels it is {old:.1%} right on the old parts, and {new:.1%} on gears.")

    # The line's own software holds a key that can only read, and stays on the version it was certified with.
    key = client.create_key(f"{model} line", "read")
    images, names = belt(FAMILIAR, 200, rng)
    labels = score_with_triton(client.url, key.key, model, pinned, np.concatenate([images, gears]))
    client.revoke_key(key.id)
    right, called_gear = float(np.mean(labels[:200] == names)), int(np.sum(labels == "gear"))
    print(
        f"Through tritonclient, version {pinned} is {right:.1%} right, and calls {called_gear} parts a gear."
    )
    return {
        "first": first,
        "flagged": flagged,
        "old": old,
        "new": new,
        "pinned": right,
        "pinned_gears": called_gear,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="parts")
    parser.add_argument("--images", type=int, default=5000)
    arguments = parser.parse_args()
    with Client() as connection:
        run(connection, arguments.model, arguments.images)
