"""The model file: one safetensors file whose metadata holds JSON. Nothing in it is unpickled.

| Metadata | Holds |
|---|---|
| `gmat_format` | `FORMAT` |
| `gmat` | The JSON that `dump` builds |
| `sha256` | Of that JSON and the arrays: `space.*`, `leaves.*`, `calibration.*`, `with_error.*`, and so on |

A reader ignores metadata, top-level JSON keys and settings that it doesn't know, so any that an older release
can do without may be added freely. Anything else needs a new `FORMAT`. That includes what the file holds only
by implication: the formulas that turn samples into features, and leaves into answers.
"""

import hashlib
from collections.abc import Mapping
from typing import Any, Literal

import numpy as np
import orjson
import safetensors.numpy
import torch

from gmat.constants import DEFAULTS, Constants
from gmat.encoders.space import NetworkSpace
from gmat.errors import GmatError, InputError, ModelFileError
from gmat.features import SPACES
from gmat.features.base import under
from gmat.inputs import InputSpec
from gmat.mixture.bank import Bank
from gmat.mixture.calibration import Calibration, Novelty
from gmat.mixture.leaves import Leaf
from gmat.mixture.memory import Memory
from gmat.mixture.series.habits import Habits
from gmat.mixture.series.timetable import Timetable
from gmat.mixture.state import Name, State
from gmat.mixture.tree import Tree
from gmat.records import Array
from gmat.settings import Settings

FORMAT = 2
_OWN = ("gmat_format", "gmat", "sha256")

# Format 1 holds no constants. These are the ones that its models were learned with, and can never change.
# Its answers depend on no others.
FORMAT_1 = {
    "narrow": 32,
    "shared_noise": 2.5,
    "shared_volume": 0.25,
    "unvaried_noise": 0.01,
    "borrowed_rows": 2,
    "small_leaf_noise": 0.03,
    "label_smoothing": 1,
    "floor": 1e-3,
    "step_floor": 0.2,
    "largest_side": 32,
    "filter_side": 28,
    "edge_variance": 0.5,
    "ridge_variance": 1,
    "pooling_grid": 7,
    "pooling_width": 1.7,
    "pixel_weight": 0.08,
    "colour_weight": 2,
    "token_limit": 512,
    "piece_limit": 1,
    "code_floor": 1e-3,
    "gap_refills": 0,
    "reach": 3,
    "faulty": 4,
    "explained_noise": 0.002,
    "least_pixel_spread": 0.05,
    "deviant": 0,
    "deviant_if_familiar": 0,
    "tail_rows": 0,
    "wild": 0,
    "fault_score": 0,
}

_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, RuntimeError, safetensors.SafetensorError)


def _digest(text: str, arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(text.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(array.reshape(-1).data)
    return digest.hexdigest()


def dump(known: State, settings: Settings, memory: bool | Literal["ids"] = False) -> bytes:
    space_meta, space_arrays = known.space.state()
    arrays = {f"space.{name}": array for name, array in space_arrays.items()}
    arrays |= known.calibration.arrays("calibration.")
    if known.with_error:
        arrays |= known.with_error.calibration.arrays("with_error.")
    habits_meta, habits_arrays = known.habits.state() if known.habits else (None, {})
    arrays |= {f"habits.{name}": array for name, array in habits_arrays.items()}
    if known.timetable:
        arrays |= known.timetable.arrays("timetable.")
    for number, bank in enumerate(known.banks):
        arrays |= bank.arrays(f"banks.{number}.")
    for name, join in (("mean", torch.stack), ("rest", torch.stack), ("factors", torch.cat)):
        arrays[f"leaves.{name}"] = join([getattr(leaf, name) for leaf in known.leaves]).cpu().numpy()
    memory_meta = None
    if memory:
        memory_meta, columns = known.memory.state(known.space.fixed.width, content=memory != "ids")
        arrays |= {f"memory.{name}": column for name, column in columns.items()}
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    tree = known.tree
    meta = {
        "settings": settings.model_dump(),
        "input": known.space.spec.model_dump(mode="json"),
        "constants": known.space.constants.model_dump(),
        "space": {"name": known.space.name, "state": space_meta},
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
        "memory": memory_meta,
        "scaled_on": known.scaled_on,
        "merges": known.merges,
        "relabelled": known.relabelled,
        "unbroken": known.unbroken,
        "habits": habits_meta,
        "banks": len(known.banks),
        "untrained": known.untrained,
        "error_weight": known.novelty.error_weight,
        "temperature": known.temperature,
        "trained_noise": known.trained_noise,
        "names": [{"prototype": p, **name._asdict()} for p, name in known.names.items()],
        "words": [
            {"prototype": prototype, "counts": dict(counts)} for prototype, counts in known.words.items()
        ],
    }
    text = orjson.dumps(meta).decode()
    metadata = {"gmat_format": str(FORMAT), "gmat": text, "sha256": _digest(text, arrays)}
    return _with_metadata(safetensors.numpy.save(arrays), metadata)


def annotations(data: bytes) -> dict[str, str]:
    """The file's metadata, without the model's own."""
    return {key: text for key, text in _parts(data)[0]["__metadata__"].items() if key not in _OWN}


def annotate(data: bytes, notes: Mapping[str, str]) -> bytes:
    if taken := sorted(notes.keys() & _OWN):
        raise InputError(f"The model file itself uses the key {taken[0]!r}. Choose another for your note.")
    return _with_metadata(data, notes)


def _with_metadata(data: bytes, metadata: Mapping[str, str]) -> bytes:
    header, body = _parts(data)
    header["__metadata__"] = {**header.get("__metadata__", {}), **metadata}
    # safetensors would order the metadata at random. Sorted, one model always gives the same bytes.
    head = orjson.dumps(header, option=orjson.OPT_SORT_KEYS)
    head += b" " * (-len(head) % 8)
    return b"".join([len(head).to_bytes(8, "little"), head, body])


def _parts(data: bytes) -> tuple[Any, memoryview]:
    end = 8 + int.from_bytes(data[:8], "little")
    return orjson.loads(data[8:end]), memoryview(data)[end:]


def load(data: bytes) -> tuple[State, Settings]:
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
        return _state(meta, arrays), Settings(**settings)
    except GmatError:
        raise
    except _DAMAGE as error:
        raise ModelFileError(f"The model file is damaged ({str(error)[:200]}). Use another copy.") from error


def _tree(meta: dict[str, Any]) -> Tree:
    nodes = meta["tree"]
    tree = Tree(
        meta["next_id"],
        {node["id"]: node["parent"] for node in nodes},
        {node["id"]: tuple(node["successors"]) for node in nodes if node["successors"]},
    )
    if len(tree.parents) < len(nodes):
        raise ValueError("its tree has a node twice")
    tree.check([leaf["owner"] for leaf in meta["leaves"]])
    return tree


def _state(meta: dict[str, Any], arrays: dict[str, Array]) -> State:
    spec, stored = InputSpec.stored(meta["input"]), meta["space"]
    constants = Constants(**DEFAULTS.model_dump() | FORMAT_1 | meta.get("constants", {}))
    made = (SPACES | {NetworkSpace.name: NetworkSpace})[stored["name"]]
    space = made.from_state(spec, constants, stored["state"], under("space.", arrays))
    mean, rest, factors = (torch.tensor(arrays[f"leaves.{name}"]) for name in ("mean", "rest", "factors"))
    if mean.shape[1] != space.width or not all(t.isfinite().all() for t in (mean, rest, factors)):
        raise ValueError("its leaves don't fit its input")
    parts = zip(
        meta["leaves"], mean, rest, factors.split([leaf["rank"] for leaf in meta["leaves"]]), strict=True
    )
    timetable = under("timetable.", arrays)
    return State(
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
        tree=_tree(meta),
        calibration=Calibration(**under("calibration.", arrays)),
        with_error=Novelty(Calibration(**under("with_error.", arrays)), meta["error_weight"])
        if meta.get("error_weight")
        else None,
        untrained=meta.get("untrained", 0),
        memory=Memory.from_state(meta["memory"], under("memory.", arrays))
        if meta.get("memory")
        else Memory(),
        scaled_on=meta.get("scaled_on", round(sum(leaf["mass"] for leaf in meta["leaves"]))),
        merges=tuple(map(tuple, meta.get("merges", ()))),
        relabelled=tuple(map(int, meta.get("relabelled", ()))),
        unbroken=tuple(meta.get("unbroken", ())),
        habits=Habits.from_state(constants, spec.series.window, meta["habits"], under("habits.", arrays))
        if spec.series
        else None,
        timetable=Timetable.from_arrays(constants, timetable) if timetable else None,
        banks=tuple(
            Bank.from_arrays(constants, under(f"banks.{n}.", arrays)) for n in range(meta.get("banks", 0))
        ),
        temperature=meta["temperature"],
        trained_noise=meta["trained_noise"],
        names={n["prototype"]: Name(str(n["text"]), float(n["support"])) for n in meta.get("names", ())},
        words={entry["prototype"]: entry["counts"] for entry in meta["words"]},
    )
