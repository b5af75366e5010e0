"""Scratches on three textures: whether they are flagged, and whether the heat map points at them.

    python -m benchmarks.photos [--textures NAME ...] [--surface same|unseen] [--defective N]

It needs the extra `photos` and scikit-image, and takes about 1.2 CPU-seconds a photo.
"""

import argparse
import time
from typing import NamedTuple

import numpy as np
import skimage.data
from PIL import Image, ImageDraw
from scipy import ndimage
from sklearn.metrics import roc_auc_score

from gmat import GMAT
from gmat.records import Array

SIDE = 512
TEXTURES = ("brick", "grass", "gravel")
SCRATCHES = {"small": (30, 2), "large": (120, 4)}  # length and width
TRAINING = 80
ON_THE_SCRATCH = 16  # pixels from it, which is one cell of the map


class Photo(NamedTuple):
    pixels: Array
    scratch: Array  # where it is


def photograph(texture: Array, scratch: tuple[int, int] | None, rng: np.random.Generator) -> Photo:
    """A window anywhere on the endlessly mirrored texture, turned, zoomed, lit anew and with sensor noise."""
    (rng,) = rng.spawn(1)  # so that a scratch on one photo changes no other
    down, across = np.indices((SIDE, SIDE)) - SIDE / 2
    turn = rng.uniform(0.9, 1.1) * np.exp(1j * np.radians(rng.uniform(-10, 10)))
    centre = 2 * rng.random(2) * texture.shape
    points = (down + 1j * across) * turn + complex(*centre)
    pixels = ndimage.map_coordinates(texture.astype(float), [points.real, points.imag], mode="mirror")
    mask = Image.new("1", (SIDE, SIDE))
    if scratch:
        length, width = scratch
        middle = complex(*rng.uniform(length / 2, SIDE - length / 2, 2))
        half = length / 2 * np.exp(2j * np.pi * rng.random())
        ImageDraw.Draw(mask).line([(end.real, end.imag) for end in (middle - half, middle + half)], 1, width)
    pixels[np.asarray(mask)] = rng.choice([25, 230])
    pixels = pixels * rng.uniform(0.9, 1.1) + rng.normal(0, 2, pixels.shape)
    return Photo(pixels.clip(0, 255).astype(np.uint8), np.asarray(mask))


def measure(name: str, options: argparse.Namespace) -> list[str]:
    rng, texture = np.random.default_rng([options.seed, TEXTURES.index(name)]), getattr(skimage.data, name)()
    learned, tested = np.vsplit(texture, 2) if options.surface == "unseen" else (texture, texture)
    flaws = [SCRATCHES["large"] if row < options.defective else None for row in range(TRAINING)]
    training = np.stack([photograph(learned, flaw, rng).pixels for flaw in flaws])
    started = time.process_time()
    model = GMAT().fit(training)
    learning = (time.process_time() - started) / TRAINING

    photos = {
        kind: [photograph(tested, scratch, rng) for _ in range(options.photos)]
        for kind, scratch in {"good": None, **SCRATCHES}.items()
    }
    pixels = {kind: np.stack([photo.pixels for photo in some]) for kind, some in photos.items()}
    started = time.process_time()
    found = {kind: model.assign(some) for kind, some in pixels.items()}
    scoring = (time.process_time() - started) / (len(found) * options.photos)

    def auroc(kind: str) -> float:
        scores = np.concatenate([found["good"].novelty_score, found[kind].novelty_score])
        return float(roc_auc_score(np.repeat([0, 1], options.photos), scores))

    def pointed_at(kind: str) -> float:
        heats = [each.features.heat_map for each in model.explain(pixels[kind])]
        away = (ndimage.distance_transform_edt(~photo.scratch) for photo in photos[kind])
        pairs = zip(heats, away, strict=True)
        return float(np.mean([bool(h and gap[h.peak.y, h.peak.x] <= ON_THE_SCRATCH) for h, gap in pairs]))

    return [
        name,
        ", ".join(f"{auroc(kind):.3f}" for kind in SCRATCHES),
        ", ".join(f"{found[kind].is_novel.mean():.0%}" for kind in SCRATCHES),
        ", ".join(f"{pointed_at(kind):.0%}" for kind in SCRATCHES),
        f"{found['good'].is_novel.sum()} of {options.photos}",
        f"{learning:.2f}, {scoring:.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--textures", nargs="+", choices=TEXTURES, default=TEXTURES)
    parser.add_argument(
        "--surface",
        choices=["same", "unseen"],
        default="same",
        help="unseen: learn from the texture's top half, and test on its bottom half",
    )
    parser.add_argument("--defective", type=int, default=0, help="training photos with a large scratch")
    parser.add_argument("--photos", type=int, default=30, help="test photos of each sort")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    GMAT().fit(np.zeros((1, SIDE, SIDE), np.uint8))  # loads the backbone, which isn't timed
    print(
        "| Texture | AUROC: small, large | Flagged: small, large | Peak on it: small, large "
        "| Good ones flagged | CPU seconds a photo: learning, scoring |\n|---|---|---|---|---|---|"
    )
    for name in options.textures:
        print(f"| {' | '.join(measure(name, options))} |", flush=True)


if __name__ == "__main__":
    main()
