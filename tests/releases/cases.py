"""The models that `record.py` stores through the library. Each is built so that changed arithmetic shows.

A case's probes begin with familiar samples. The others lie between prototypes, where weights are not
saturated, or are strange in one way each.
"""

import base64
import io
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from gmat import GMAT
from gmat.inputs import Column, InputSpec, Series
from tests.harness.series import machine, traffic

UNSURE = 0.7  # the heaviest weight of a probe between prototypes: far from 1, and from a tie


@dataclass(frozen=True, kw_only=True)
class Case:
    model: GMAT
    familiar: list[Any]  # probes that must keep their prototypes through the next batch
    others: list[Any]
    next_batch: list[Any]  # of a kind that the model has never seen
    memory: bool = False  # whether the file keeps the remembered samples


def least_sure(model: GMAT, candidates: list[Any], count: int = 1) -> list[Any]:
    gaps = np.abs(model.assign(candidates).weight - UNSURE)
    return [candidates[row] for row in gaps.argsort()[:count]]


def between(model: GMAT, first: Any, second: Any, decimals: int = 4) -> list[Any]:
    """The blend of two samples whose weight is nearest to `UNSURE`."""
    first, second = np.asarray(first, float), np.asarray(second, float)
    blends = np.array([first + share * (second - first) for share in np.linspace(0, 1, 801)]).round(decimals)
    return least_sure(model, (blends if decimals else blends.astype(int)).tolist())


def labels_of(kinds: int, rows: int) -> list[str]:
    return [f"kind{kind}" for kind in range(kinds) for _ in range(rows)]


def digits() -> Case:
    """64 wide, with pixels that never vary."""
    from sklearn.datasets import load_digits

    x, y = load_digits(return_X_y=True)
    learned, held = np.flatnonzero(y[:1200] < 5), 1200 + np.flatnonzero(y[1200:] < 5)
    model = GMAT().fit(x[learned], y[learned])
    typical = [x[learned][y[learned] == digit][5] for digit in range(5)]
    smudged = typical[0] + 3 * np.eye(64)[0]
    unsure = [probe for k in range(4) for probe in between(model, typical[k], typical[k + 1])]
    return Case(
        model=model,
        familiar=np.array(typical).tolist(),
        others=[*x[held[:20]].tolist(), *unsure, smudged.tolist(), *x[y == 6][:2].tolist()],
        next_batch=x[y == 6][2:82].tolist(),
    )


def _vectors(width: int) -> Case:
    """Correlated kinds of unequal size. The last element never varies."""
    rng = np.random.default_rng(width)
    centres, axes = 3 * rng.normal(size=(4, width)), rng.normal(size=(4, 3, width))

    def draw(kind: int, rows: int, reach: float = 1) -> np.ndarray:
        x = centres[kind] + reach * rng.normal(size=(rows, 3)) @ axes[kind] / 2
        x += 0.2 * (kind + 1) * rng.normal(size=x.shape)
        x[:, -1] = 1
        return x.round(4)

    sizes = (120, 60, 20)
    x = np.vstack([draw(kind, rows) for kind, rows in enumerate(sizes)])
    model = GMAT().fit(x, np.repeat(["a", "b", "c"], sizes))
    familiar = np.vstack([draw(kind, 1) for kind in range(3)])
    nudged = familiar[0] + 0.02 * np.eye(width)[-1]
    unsure = between(model, familiar[0], familiar[1]) + between(model, familiar[1], familiar[2])
    return Case(
        model=model,
        familiar=familiar.tolist(),
        others=[*unsure, nudged.tolist(), *draw(0, 2, reach=6).tolist(), *draw(3, 1).tolist()],
        next_batch=draw(3, 50).tolist(),
    )


def widest_narrow() -> Case:
    """The widest whose leaves have noise of their own."""
    return _vectors(32)


def narrowest_wide() -> Case:
    """The narrowest whose leaves share their noise."""
    return _vectors(33)


def leaves() -> Case:
    """Prototypes of several leaves, some of few rows. Labels are sparse and mixed, and one kind has none."""
    rng = np.random.default_rng(0)
    centres = np.array([[0, 0, 0], [9, 0, 0], [0, 9, 0], [9, 9, 3], [-9, 0, 6], [0, -12, -9], [30, 30, 30]])
    sizes = (150, 14, 100, 16, 60, 40)
    mixes = (["a"] * 5 + ["b"], ["b", "c"], ["b", "b", "b", "c"], ["c"], ["a", "c", "c"], [])
    x = np.vstack([centres[kind] + rng.normal(size=(rows, 3)) for kind, rows in enumerate(sizes)]).round(4)
    labels = [label for mix, rows in zip(mixes, sizes, strict=True) for label in (mix + [None] * rows)[:rows]]
    model = GMAT().fit(x, labels)
    for pair in ([0, 1], [2, 3]):
        if len(ids := set(model.assign(centres[pair]).prototype.tolist())) > 1:
            model.merge(sorted(ids))
    assert sum(prototype.leaves > 1 for prototype in model.prototypes) >= 2
    pairs = ((0, 2), (1, 3), (0, 4), (0, 5), (1, 2))
    return Case(
        model=model,
        familiar=(centres[:6] + 0.25).tolist(),
        others=[
            *(probe for a, b in pairs for probe in between(model, centres[a], centres[b])),
            *(centres[0] + np.linspace(0.4, 0.7, 4)[:, None] * centres[1]).round(4).tolist(),
            [-3.0, 2.0, -7.0],
            [25.0, 31.0, 28.0],
        ],
        next_batch=(centres[6] + rng.normal(size=(40, 3))).round(4).tolist(),
    )


def table() -> Case:
    """Stepped, constant, boolean and category columns beside correlated ones."""
    rng = np.random.default_rng(0)

    def draw(kind: int, rows: int) -> list[dict[str, Any]]:
        return [
            {
                "pressure": round(10 * kind + load + 0.2 * rng.normal(), 3),
                "flow": round(50 - 12 * kind + 2 * load + 0.4 * rng.normal(), 3),
                "heat": round(20 + 8 * (kind % 2) - load + 0.3 * rng.normal(), 3),
                "pumps": kind + 1,
                "valve": 0.25 * int(rng.integers(5)),
                "firmware": 7,
                "open": bool(rng.random() < 0.7),
                "site": str(rng.choice(["north", "süd", "east"][: kind + 1])),
            }
            for load in rng.normal(size=rows).tolist()
        ]

    model = GMAT().fit(draw(0, 80) + draw(1, 80) + draw(2, 80), labels_of(3, 80))
    familiar = [draw(kind, 1)[0] for kind in range(3)]
    row, gaps = familiar[1], dict.fromkeys(familiar[1])
    # From a fault that explaining lets pass to one that it sets aside.
    faulty = [row | {"flow": round(row["flow"] + off, 3)} for off in (1.2, 1.6, 2, 2.5, 3, 3.6, 4.5, 6, 25)]
    changed = [{"pumps": 3}, {"firmware": 7.004}, {"site": "west"}, {"site": "east"}, {"valve": 2.5}]
    missing = [{"flow": None}, {"site": None, "open": None}, {"pressure": None, "heat": None, "pumps": None}]
    sparse = [gaps | {"pressure": pressure} for pressure in np.arange(0, 20, 0.02).round(2).tolist()]
    return Case(
        model=model,
        familiar=familiar,
        others=[*faulty, *(row | each for each in changed + missing), *least_sure(model, sparse, 3)],
        next_batch=[each | {"site": "west"} for each in draw(5, 50)],
    )


def stream() -> Case:
    """Unlabelled, with its memory. Some of the next kind wait there, and its next batch is too few alone."""
    rng = np.random.default_rng(0)

    def draw(kind: int, rows: int) -> list[Any]:
        return (12 * np.eye(4)[kind] + rng.normal(size=(rows, 4))).round(4).tolist()

    model = GMAT().fit(draw(0, 60) + draw(1, 60)).partial_fit(draw(0, 10) + draw(2, 7))
    assert len(model.prototypes) == 2
    familiar = draw(0, 1) + draw(1, 1)
    others = between(model, *familiar) + draw(2, 1)
    return Case(model=model, familiar=familiar, others=others, next_batch=draw(2, 7), memory=True)


def _readings(table: Any) -> list[dict[str, Any]]:
    return table.assign(time=table.time.astype(str)).round(3).to_dict("records")


def series() -> Case:
    """After their past, the probes have a small shift, a stuck sensor and a dead one."""
    model = GMAT(input=InputSpec(series=Series(time="time", entity="pump", window=8)))
    model.fit(_readings(machine(600).assign(pump="süd")))
    later = machine(50, 1, start="2025-03-02").assign(pump="süd")
    later.loc[16:27, "flow"] += 2
    later.loc[28:38, "heat"] = 60.5
    probes = _readings(later)
    return Case(
        model=model,
        familiar=probes[:16],
        others=probes[16:39] + [row | {"power": None} for row in probes[39:]],
        next_batch=_readings(machine(90, 2, start="2025-03-03").eval("flow = flow - 30").assign(pump="süd")),
    )


def clocked_table() -> Case:
    """One column follows the hour, one is on a log scale, and one holds durations."""
    rng = np.random.default_rng(0)

    def draw(days: int, start: str, cpu: float = 0) -> list[dict[str, Any]]:
        table = traffic(days, days, start).eval(f"cpu = cpu + {cpu}")
        waits = [f"PT{minutes}M" for minutes in rng.integers(20, 40, len(table))]
        return _readings(table.assign(spend=rng.lognormal(3, 1, len(table)), wait=waits))

    model, day = GMAT().fit(draw(15, "2024-01-01")), draw(1, "2024-02-01")
    changes = [
        {"events": day[16]["events"]},
        {"spend": 50_000},
        {"spend": 0},
        {"wait": "3h 10m"},
        {"time": None},
    ]
    return Case(
        model=model,
        familiar=day[4::6],
        others=[day[4] | each for each in changes],
        next_batch=draw(2, "2024-02-02", cpu=60),
    )


def _stripes(rng: np.random.Generator, kind: int, size: tuple[int, int], colour: bool, noise: int) -> Any:
    """Kind k has a direction and a tint of its own."""
    y, x = np.meshgrid(*(np.linspace(-1, 1, side) for side in size), indexing="ij")
    angle = kind * np.pi / 3 + 0.08 * rng.normal()
    wave = np.sin((5 + kind) * (x * np.cos(angle) + y * np.sin(angle)) + 0.25 * rng.normal())
    pixels = 125 + rng.uniform(70, 90) * wave
    if colour:
        pixels = pixels[..., None] * (np.roll([1, 0.75, 0.5], kind) + 0.03 * rng.normal(size=3))
    return (pixels + noise * rng.normal(size=pixels.shape)).clip(0, 255).astype(np.uint8)


def _images(size: tuple[int, int], *, colour: bool, rows: int, **settings: Any) -> Case:
    rng = np.random.default_rng(size)

    def draw(kind: int, count: int) -> list[Any]:
        return [_stripes(rng, kind, size, colour, noise=6).tolist() for _ in range(count)]

    model = GMAT(**settings).fit(draw(0, rows) + draw(1, rows), labels_of(2, rows))
    familiar = draw(0, 1) + draw(1, 1)
    spotted = np.array(familiar[0])
    spotted[2:5, 3:6] = 255
    return Case(
        model=model,
        familiar=familiar,
        others=[*between(model, *familiar, decimals=0), spotted.tolist(), *draw(2, 1)],
        next_batch=draw(2, max(rows, 24)),
    )


def colour_images() -> Case:
    return _images((12, 14), colour=True, rows=14)


def large_images() -> Case:
    """Larger than the pixels that a model keeps, and too small to be photos."""
    return _images((40, 48), colour=False, rows=14)


def paper_cnn() -> Case:
    return _images((8, 9), colour=False, rows=40, recipe="paper", encoder="cnn", max_epochs=15)


def photos() -> Case:
    rng = np.random.default_rng(0)

    def url(pixels: Any, format: str = "png") -> str:
        file = io.BytesIO()
        Image.fromarray(pixels.astype(np.uint8)).save(file, format)
        return f"data:image/{format};base64,{base64.b64encode(file.getvalue()).decode()}"

    def pixels(kind: int, size: tuple[int, int] = (66, 72)) -> Any:
        return _stripes(rng, kind, size, colour=True, noise=0)

    model = GMAT().fit([url(pixels(kind)) for kind in (0, 1) for _ in range(24)], labels_of(2, 24))
    first, second = pixels(0), pixels(1)
    blends = [url((1 - share) * first + share * second) for share in np.linspace(0.2, 0.8, 241)]
    large = url(pixels(0, (900, 960)), "jpeg")  # which is decoded at half its size
    return Case(
        model=model,
        familiar=[url(first), url(second)],
        others=[*least_sure(model, blends), large, url(pixels(2))],
        next_batch=[url(pixels(2)) for _ in range(20)],
    )


TOPICS = (
    ["card", "lost", "stolen", "wallet"],
    ["fee", "high", "charge", "bill"],
    ["login", "locked", "reset", "code"],
)
FILLERS = ["my", "the", "is", "why"]


def _texts(rng: np.random.Generator, words: list[str], count: int) -> list[str]:
    return [" ".join([rng.choice(FILLERS), *rng.choice(words, rng.integers(6, 12))]) for _ in range(count)]


def text() -> Case:
    draw = partial(_texts, np.random.default_rng(0))
    model = GMAT().fit(draw(TOPICS[0], 40) + draw(TOPICS[1], 40), labels_of(2, 40))
    # Its subject changes all along, so any other cut gives another vector.
    long = " ".join(word for topic in TOPICS for word in topic for _ in range(90))
    padded = "card" + " " * 10_000 + "fee " * 200  # cut by its characters, before its tokens are counted
    return Case(
        model=model,
        familiar=draw(TOPICS[0], 1) + draw(TOPICS[1], 1),
        others=[
            *least_sure(model, draw(TOPICS[0] + TOPICS[1], 400), 2),
            long,
            padded,
            "",
            *draw(TOPICS[2], 1),
        ],
        next_batch=draw(TOPICS[2], 40),
    )


def text_columns() -> Case:
    rng = np.random.default_rng(0)

    def draw(topic: int, rows: int) -> list[dict[str, Any]]:
        return [
            {"body": body, "plan": ("free", "paid")[row % 2], "amount": round(rng.normal(20 + 5 * topic), 2)}
            for row, body in enumerate(_texts(rng, TOPICS[topic], rows))
        ]

    model = GMAT(input=InputSpec(kind="table", columns=[Column(name="body", type="text")]))
    model.fit(draw(0, 40) + draw(1, 40), labels_of(2, 40))
    familiar = draw(0, 1) + draw(1, 1)
    changes = [{"plan": "gold"}, {"amount": 900}, {"amount": None}, {"body": ""}]
    blends = [
        familiar[0] | {"body": body, "amount": 22.5} for body in _texts(rng, TOPICS[0] + TOPICS[1], 200)
    ]
    return Case(
        model=model,
        familiar=familiar,
        others=[*least_sure(model, blends), *(familiar[0] | each for each in changes)],
        next_batch=draw(2, 40),
    )


def save_backbone(name: str, folder: Path) -> None:
    """Tiny and seeded, but wide enough for shared noise. The text model can read past the token limit."""
    from transformers import BertConfig, BertModel, BertTokenizer, ResNetConfig, ResNetModel

    torch.manual_seed(0)
    if name == "photos":
        ResNetModel(ResNetConfig(embedding_size=8, hidden_sizes=[16, 48], depths=[1, 1])).save_pretrained(
            folder
        )
        return
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *FILLERS, *(w for topic in TOPICS for w in topic)]
    sizes = {"hidden_size": 40, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    BertModel(BertConfig(vocab_size=len(words), max_position_embeddings=1100, **sizes)).save_pretrained(
        folder
    )
    vocabulary = {word: number for number, word in enumerate(words)}
    BertTokenizer(vocab=vocabulary, model_max_length=1100).save_pretrained(folder)


BUILDERS: dict[str, Callable[[], Case]] = {
    build.__name__: build
    for build in (
        digits,
        widest_narrow,
        narrowest_wide,
        leaves,
        table,
        stream,
        series,
        clocked_table,
        colour_images,
        large_images,
        paper_cnn,
        photos,
        text,
        text_columns,
    )
}
