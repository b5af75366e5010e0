"""What a release's stored models answered, and the check that they still do.

Each case is two files in `<release>/models/`: the model, and a record of its probes and its answers to them.
"""

import gzip
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from gmat import GMAT, GmatError

HERE = Path(__file__).parent
CASES = [(file.parents[1].name, file.stem) for file in sorted(HERE.glob("*/models/*.gmat"))]
# The cases that have one.
BACKBONES = {"text": "GMAT_TEXT_MODEL", "text_columns": "GMAT_TEXT_MODEL", "photos": "GMAT_IMAGE_MODEL"}
PORTABLE = {"GMAT_BACKBONE_PRECISION": "float32"}  # which every processor has

TOLERANCE = 2e-3  # another machine rounds differently, and wide models compute in float32
# A deviation map is rounded to hundredths. A heat map, whose alarm is at 1, moves with Pillow's version.
MARGINS = {"deviation_map": 0.011, "heat_map": 0.03}
ASSIGNED = ("prototype", "weight", "weights", "label", "confidence", "novelty_score", "is_novel")
FINDINGS = 10  # the most that an explanation listed


def read(file: Path) -> Any:
    return json.loads(gzip.decompress(file.read_bytes()))


def record_of(release: str, name: str) -> dict[str, Any]:
    return read(HERE / release / "models" / f"{name}.json.gz")


@contextmanager
def stored(release: str, name: str) -> Iterator[GMAT]:
    """The stored model, with its backbone in place."""
    with tempfile.TemporaryDirectory() as scratch:
        variables = dict(PORTABLE)
        if name in BACKBONES:
            # A process keeps the backbones that it has loaded. A copy is loaded anew, by today's code.
            variables[BACKBONES[name]] = str(Path(scratch, name))
            shutil.copytree(HERE / release / "backbones" / name, Path(scratch, name))
        with mock.patch.dict(os.environ, variables):
            yield GMAT.load(HERE / release / "models" / f"{name}.gmat")


def answers_of(model: GMAT, probes: list[Any]) -> dict[str, Any]:
    """As JSON."""
    assigned, rebuilt = model.assign(probes), model.reconstruct(probes)
    return plain(
        {
            "assign": {field: getattr(assigned, field) for field in ASSIGNED},
            "marks": [[mark.type for mark in marks] for marks in assigned.marks],
            "reconstruct": {"samples": rebuilt.samples, "error": rebuilt.error},
            "explain": [_explained(each.model_dump()) for each in model.explain(probes)],
            "embed": model.embed(probes),
            "profile": {each.id: model.profile(each.id).model_dump() for each in model.prototypes},
            "tree": [node.model_dump() for node in model.tree],
        }
    )


def _explained(explanation: dict[str, Any]) -> dict[str, Any]:
    """Without what a rounding error can turn over: the order of equal weights, and numbers put into words."""
    features = explanation["features"]
    for finding in features["deviating"] + features["deciding"]:
        del finding["text"]
    return features | {"weights": {each["prototype"]: each for each in explanation["weights"]}}


def plain(value: Any) -> Any:
    """JSON's own types, with seven digits to a float and None for NaN."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {str(key): plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, float):
        return None if value != value else float(f"{value:.7g}")
    return value


def assert_same(now: Any, then: Any, where: str) -> None:
    """An answer may gain fields, and another machine may round differently. Nothing else may change."""
    if isinstance(then, dict):
        for field, value in then.items():
            assert field in now, f"{where} lost {field}"
            compare = _assert_same_findings if field in ("deviating", "deciding") else assert_same
            compare(now[field], value, f"{where}.{field}")
    elif isinstance(then, list):
        assert isinstance(now, list) and len(now) == len(then), f"{where} has another length"
        if then and all(isinstance(each, float) for each in then + now):
            usual = TOLERANCE * min(np.abs(then).max(), 1) + 1e-6
            margin = next((each for field, each in MARGINS.items() if field in where), usual)
            np.testing.assert_allclose(now, then, rtol=TOLERANCE, atol=margin, err_msg=where)
        else:
            for index, pair in enumerate(zip(now, then, strict=True)):
                assert_same(*pair, f"{where}[{index}]")
    else:
        numbers = isinstance(then, float) and isinstance(now, float)
        assert _close(now, then) if numbers else now == then, f"{where} is {now!r}, and was {then!r}"


def _close(now: float, then: float) -> bool:
    return abs(now - then) <= TOLERANCE * max(abs(then), 1)


def _assert_same_findings(now: list[Any], then: list[Any], where: str) -> None:
    """Findings of equal score may change places, and those that tie with the cut-off may come and go."""
    scores = [[each["score"] for each in some] + [0.0] * (FINDINGS - len(some)) for some in (now, then)]
    assert_same(*scores, f"{where} scores")
    named = {each["name"]: each for each in now}
    for finding in then:
        if not _close(finding["score"], scores[1][-1]):
            assert finding["name"] in named, f"{where} lost {finding['name']}"
            assert_same(named[finding["name"]], finding, f"{where}[{finding['name']}]")


def check_model(model: GMAT, release: str, name: str) -> None:
    """Raises AssertionError unless this model answers as the stored one did. Call it within `stored`."""
    record = record_of(release, name)
    assert_same(answers_of(model, record["probes"]), record["answers"], f"{release} {name}")


def check(release: str, name: str) -> None:
    """Raises AssertionError unless the stored model loads and answers as it did."""
    try:
        with stored(release, name) as model:
            check_model(model, release, name)
    except GmatError as error:
        raise AssertionError(f"{release} {name} is refused: {error}") from error
