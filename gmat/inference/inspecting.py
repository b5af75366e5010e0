"""The second check of a photo: whether any of its patches is unlike the normal ones, and where."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from gmat.features.photo import PhotoSpace
from gmat.inference.scoring import Scorer
from gmat.mixture.bank import Bank, likeliest
from gmat.mixture.state import State
from gmat.records import Array, Box, Features, Finding, HeatMap, Peak

RATES = np.concatenate([[0.9, 0.7], np.geomspace(0.5, 5e-7, 61)])  # at which the two scales are matched
THIRDS = (
    ("at the top left", "at the top", "at the top right"),
    ("on the left", "in the middle", "on the right"),
    ("at the bottom left", "at the bottom", "at the bottom right"),
)


class Inspection(NamedTuple):
    bank: Bank
    heat: Array  # rows x columns


class Inspector:
    def __init__(self, known: State, space: PhotoSpace, scorer: Scorer) -> None:
        self._space, self._scorer, self._all = space, scorer, known.banks
        self.parts = known.space.constants.photo_parts
        self._banks: dict[int, list[Bank]] = {}
        for bank in known.banks:
            for prototype in bank.prototypes(known.tree):
                self._banks.setdefault(prototype, []).append(bank)

    @cached_property
    def _scales(self) -> dict[Bank, tuple[Array, Array]]:
        """Per bank: heats, and whole photos' distances that alarm alike. Both go on in proportion."""

        def scale(thresholds: list[float]) -> Array:
            return np.array([0, *thresholds, 1e6 * thresholds[-1]])

        whole = scale([self._scorer.tail.threshold(rate / (self.parts - 1)) for rate in RATES])
        return {bank: (scale([bank.tail.threshold(rate) for rate in RATES]), whole) for bank in self._all}

    def inspect(self, files: list[bytes], prototypes: Array) -> dict[int, Inspection]:
        """By row, for the photos whose prototypes have a bank."""
        found = {}
        for row, (file, prototype) in enumerate(zip(files, prototypes.tolist(), strict=True)):
            if prototype in self._banks:
                bank = likeliest(self._banks[prototype], grid := self._space.patches(file))
                found[row] = Inspection(bank, bank.heat(grid))
        return found

    def distance(self, inspections: dict[int, Inspection], rows: int) -> Array:
        """Each photo's largest heat as a distance, or NaN."""
        distance = np.full(rows, np.nan)
        for row, (bank, heat) in inspections.items():
            distance[row] = np.interp(heat.max(), *self._scales[bank])
        return distance

    def explain(self, file: bytes, inspection: Inspection | None, distance: float, rate: float) -> Features:
        """`distance` is that of the photo as a whole."""
        from gmat.inputs.photos import sent_size

        limit = self._scorer.tail.threshold(rate / self.parts if inspection else rate)
        deviating, heat_map = [], None
        if inspection:
            heats, distances = self._scales[inspection.bank]
            heat_map = _heat_map(inspection.heat / np.interp(limit, distances, heats), *sent_size(file))
            if box := heat_map.box:
                score = _deviations(inspection.heat.max(), inspection.bank.scores)
                deviating.append(_finding("region", heat_map.peak.value, score, _where(heat_map, box)))
        if distance > limit:
            score = _deviations(distance, self._scorer.novelty.calibration.distance)
            text = "the photo as a whole is " + ("unusual too" if deviating else "unlike those learned")
            deviating.append(_finding("photo", distance / limit, score, text))
        return Features(deviating=deviating, deciding=[], heat_map=heat_map)


def _heat_map(heat: Array, width: int, height: int) -> HeatMap:
    """From heats in which 1 is the threshold. A stark defect heats its surroundings, which the box omits."""
    row, column = np.unravel_index(heat.argmax(), heat.shape)
    down, across = height / heat.shape[0], width / heat.shape[1]
    peak = Peak(x=int((column + 0.5) * across), y=int((row + 0.5) * down), value=heat.max().round(3))
    regions, box = ndimage.label(heat > max(1, heat.max() / 2), np.ones((3, 3)))[0], None
    if regions[row, column]:
        rows, columns = ndimage.find_objects(regions)[regions[row, column] - 1]
        box = Box(
            left=int(columns.start * across),
            top=int(rows.start * down),
            right=min(int(np.ceil(columns.stop * across)), width),
            bottom=min(int(np.ceil(rows.stop * down)), height),
        )
    return HeatMap(width=width, height=height, values=heat.round(3).tolist(), peak=peak, box=box)


def _where(heat: HeatMap, box: Box) -> str:
    width, height, peak = box.right - box.left, box.bottom - box.top, heat.peak
    if np.median(heat.values) > max(1, peak.value / 2):
        return "most of the surface is unlike that of the photos learned"
    place = THIRDS[3 * peak.y // heat.height][3 * peak.x // heat.width]
    return (
        f"a region of about {width} x {height} pixels {place} is unlike the photos learned, "
        f"most of all at x={peak.x}, y={peak.y}"
    )


def _deviations(value: float, held_out: Array) -> float:
    """In standard deviations above the held-out photos' median."""
    usual = np.median(held_out)
    return float((value - usual) / max(held_out.std(), 0.01 * usual, 1e-3))


def _finding(name: str, value: float, score: float, text: str) -> Finding:
    """Its value is a multiple of the threshold."""
    return Finding(name=name, value=round(value, 3), expected=None, high=1, score=score, text=text)
