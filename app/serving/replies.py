"""Answers as JSON, or as an npz file with one array per field."""

import io
from collections.abc import Mapping
from typing import Any

import numpy as np
import orjson
from fastapi import Response
from numpy.typing import NDArray

from gmat.inputs import Samples
from gmat.records import Array, Assignments, brief_marks
from gmat_app.serving.registry import Loaded

NPZ = "application/x-npz"


def assigned_results(loaded: Loaded, found: Assignments) -> list[dict[str, Any]]:
    name = loaded.names.get
    columns = (
        found.prototype,
        found.weight,
        found.label,
        found.confidence,
        found.novelty_score,
        found.is_novel,
    )
    results = [
        {
            "prototype": prototype,
            "name": name(prototype),
            "weight": weight,
            "label": label,
            "confidence": confidence,  # orjson writes NaN as null
            "novelty_score": score,
            "is_novel": is_novel,
        }
        for prototype, weight, label, confidence, score, is_novel in zip(
            *map(np.ndarray.tolist, columns), strict=True
        )
    ]
    for row in found.marks.nonzero()[0].tolist():
        results[row]["marks"] = list(map(vars, found.marks[row]))  # their fields, without a copy
    return results


def assigned_arrays(loaded: Loaded, found: Assignments) -> dict[str, Array]:
    """Arrays have no null: a missing name or label is an empty string, and its confidence is NaN."""
    return {
        "prototype": found.prototype.astype(np.int64, copy=False),
        "name": np.array([loaded.names.get(prototype, "") for prototype in found.prototype.tolist()], object),
        "weight": _single(found.weight),
        "label": np.array([label or "" for label in found.label.tolist()], object),
        "confidence": _single(found.confidence),
        "novelty_score": found.novelty_score.astype(np.float64, copy=False),
        "is_novel": found.is_novel,
        "marks": np.array([brief_marks(marks) if marks else "" for marks in found.marks.tolist()], object),
    }


def reconstructed_array(rebuilt: Any) -> Array:
    """Numbers, or for a table one JSON object per row."""
    if isinstance(rebuilt, np.ndarray):
        return rebuilt
    return np.array(
        [orjson.dumps(row, option=orjson.OPT_SERIALIZE_NUMPY).decode() for row in rebuilt], object
    )


def as_json(loaded: Loaded, samples: Samples, results: list[dict[str, Any]], **more: Any) -> Response:
    if samples.ids is not None:
        results = [{"id": key, **result} for key, result in zip(samples.ids, results, strict=True)]
    reply: dict[str, Any] = {"version": loaded.version, "results": results, **more}
    if samples.notes:
        reply["notes"] = samples.notes
    return Response(orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY), media_type="application/json")


def as_npz(loaded: Loaded, samples: Samples, arrays: Mapping[str, Array]) -> Response:
    # Arrays of objects would be pickled.
    plain: dict[str, Any] = {k: v.astype(str) if v.dtype == object else v for k, v in arrays.items()}
    if samples.ids is not None:
        plain["id"] = np.array(samples.ids)
    if samples.notes:
        plain["notes"] = np.array(samples.notes)
    np.savez(file := io.BytesIO(), version=loaded.version, **plain)
    return Response(file.getvalue(), media_type=NPZ)


def _single(values: Array) -> NDArray[np.float32]:
    return values.astype(np.float32, copy=False)
