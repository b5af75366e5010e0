"""The model file: one safetensors file whose metadata holds JSON. Nothing in it is unpickled.

| Metadata | Holds |
|---|---|
| `gmat_format` | `FORMAT` |
| `gmat` | The JSON that `dump` builds |
| `sha256` | Of that JSON and the arrays: `space.*`, `leaves.*` and `calibration.*` |

A reader ignores metadata, top-level JSON keys and settings that it doesn't know, so any that an older release
can do without may be added freely. Anything else needs a new `FORMAT`. That includes what the file holds only
by implication: a space's features and their stored fields, and how attention turns leaves into answers.
"""

import hashlib
from typing import Any

import numpy as np
import orjson
import safetensors.numpy
import torch

from gmat.errors import GmatError, ModelFileError
from gmat.inputs import InputSpec
from gmat.knowledge import Knowledge
from gmat.leaves import Leaf
from gmat.novelty import Calibration
from gmat.records import Array
from gmat.settings import Settings
from gmat.spaces import space_class, space_name
from gmat.spaces.base import under
from gmat.tree import Tree

FORMAT = 1

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, safetensors.SafetensorError)


def _digest(text: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.data)
    return digest.hexdigest()


def dump(known: Knowledge, settings: Settings) -> bytes:
    space_meta, space_arrays = known.space.state()
    arrays = {f"space.{name}": array for name, array in space_arrays.items()}
    arrays |= {
        f"calibration.{name}": getattr(known.calibration, name) for name in ("distance", "weight", "owner")
    }
    for name, join in (("mean", torch.stack), ("rest", torch.stack), ("factors", torch.cat)):
        arrays[f"leaves.{name}"] = join([getattr(leaf, name) for leaf in known.leaves]).cpu().numpy()
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tree = known.tree
    meta = {
        "settings": settings.model_dump(),
        "input": known.space.spec.model_dump(mode="json"),
        "space": {"name": space_name(known.space), "state": space_meta},
        "leaves": [
            {
                "owner": leaf.owner,
                "mass": leaf.mass,
                "rank": len(leaf.factors),
                "labels": dict(leaf.labels),
                "inferred": dict(leaf.inferred),
            }
            for leaf in known.leaves
        ],
        "tree": [
            {"id": n, "parent": p, "successors": tree.successors.get(n, ())} for n, p in tree.parents.items()
        ],
        "next_id": tree.next_id,
        "temperature": known.temperature,
        "trained_noise": known.trained_noise,
        "words": [
            {"prototype": prototype, "counts": dict(counts)} for prototype, counts in known.words.items()
        ],
    }
    text = orjson.dumps(meta).decode()
    metadata = {"gmat_format": str(FORMAT), "gmat": text, "sha256": _digest(text, arrays)}
    header, body = _parts(safetensors.numpy.save(arrays, metadata))
    # safetensors orders the metadata at random. Sorted, one model always gives the same bytes.
    head = orjson.dumps(header, option=orjson.OPT_SORT_KEYS)
    head += b" " * (-len(head) % 8)
    return b"".join([len(head).to_bytes(8, "little"), head, body])


def _parts(data: bytes) -> tuple[Any, memoryview]:
    end = 8 + int.from_bytes(data[:8], "little")
    return orjson.loads(data[8:end]), memoryview(data)[end:]


def load(data: bytes) -> tuple[Knowledge, Settings]:
    try:
        header = _parts(data)[0]["__metadata__"]
        version = int(header["gmat_format"])
    except (ValueError, LookupError, TypeError) as error:
        raise ModelFileError("This is not a gmat model file, or its start is damaged.") from error
    if version > FORMAT:
        raise ModelFileError(
            f"The model file has format {version}, from a newer release; this one reads up to {FORMAT}. "
            "Upgrade gmat.",
            code="newer_format",
        )
    try:
        arrays = safetensors.numpy.load(data)
        if _digest(header["gmat"], arrays) != header["sha256"]:
            raise ValueError("its checksum doesn't match")
        meta = orjson.loads(header["gmat"])
        settings = {name: value for name, value in meta["settings"].items() if name in Settings.model_fields}
        return _knowledge(meta, arrays), Settings(**settings)
    except GmatError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(f"The model file is damaged ({str(error)[:200]}). Use another copy.") from error


def _knowledge(meta: dict[str, Any], arrays: dict[str, Array]) -> Knowledge:
    spec, stored = InputSpec(**meta["input"]), meta["space"]
    space = space_class(stored["name"]).from_state(spec, stored["state"], under("space.", arrays))
    mean, rest, factors = (torch.tensor(arrays[f"leaves.{name}"]) for name in ("mean", "rest", "factors"))
    if mean.shape[1] != space.width or not all(t.isfinite().all() for t in (mean, rest, factors)):
        raise ValueError("its leaves don't fit its input")
    parts = zip(
        meta["leaves"], mean, rest, factors.split([leaf["rank"] for leaf in meta["leaves"]]), strict=True
    )
    return Knowledge(
        space=space,
        leaves=tuple(
            Leaf(
                owner=leaf["owner"],
                mass=leaf["mass"],
                labels=leaf["labels"],
                inferred=leaf["inferred"],
                mean=m,
                rest=r,
                factors=f,
            )
            for leaf, m, r, f in parts
        ),
        tree=Tree(
            meta["next_id"],
            {node["id"]: node["parent"] for node in meta["tree"]},
            {node["id"]: tuple(node["successors"]) for node in meta["tree"] if node["successors"]},
        ),
        calibration=Calibration(**under("calibration.", arrays)),
        temperature=meta["temperature"],
        trained_noise=meta["trained_noise"],
        words={entry["prototype"]: entry["counts"] for entry in meta["words"]},
    )
