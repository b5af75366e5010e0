"""The stored samples that a question about labels is put to."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from gmat.errors import InputError, LimitError
from gmat.features import Space
from gmat.inputs import Samples, to_label
from gmat.inputs.batch import Batch
from gmat.learn.rows import Rows, gather
from gmat.run import Run
from gmat.settings import MAX_PROTOTYPES

FEWEST_PER_LABEL = 50  # rows kept of each label when labelled rows are thinned


@dataclass(frozen=True, kw_only=True)
class Pool:
    """The rows with an answer, and a fair sample of the others."""

    rows: Rows
    weight: Tensor  # the stored samples that each row stands for
    previous: Tensor  # the label that the model has learned for it, as an index into `rows.names`, or -1
    irrelevant: Tensor
    kept: Tensor  # a person has confirmed its label, so it is never doubted


@dataclass(frozen=True)
class Index:
    """Every stored sample's id and label. A sample without an id goes by its row number."""

    ids: list[str]
    labels: list[str | None]

    @classmethod
    def of(cls, batch: Batch) -> "Index":
        ids: list[str] = []
        labels: list[str | None] = []
        for chunk in batch:
            ids += chunk.ids or map(str, range(len(labels), len(labels) + len(chunk)))
            labels += chunk.labels or [None] * len(chunk)
        return cls(ids, labels)

    def among(self, ids: Collection[str]) -> Tensor:
        if isinstance(ids, str):  # its characters would pass for row numbers
            raise InputError(
                f"Expected a collection of sample ids, got the string {ids!r}. Put it in a list."
            )
        wanted = {str(name) for name in ids}
        return torch.from_numpy(np.fromiter((name in wanted for name in self.ids), bool, len(self.ids)))

    @property
    def labelled(self) -> Tensor:
        return torch.from_numpy(np.fromiter((x is not None for x in self.labels), bool, len(self.labels)))


def thinned(among: Tensor, most: int, run: Run) -> Tensor:
    """Weights that let at most `most` of the marked rows stand for them all. The other rows get 0."""
    index = among.nonzero()[:, 0]
    kept = index[run.subset(len(index), most)]
    return torch.zeros(len(among), dtype=torch.float64).index_fill_(0, kept, len(index) / max(len(kept), 1))


def thinned_by_label(index: Index, most: int, run: Run) -> Tensor:
    """The same for the labelled rows, so that no label is lost."""
    groups = defaultdict(list)
    for row, label in enumerate(index.labels):
        if label is not None:
            groups[label].append(row)
    share = most / max(sum(map(len, groups.values())), 1)
    weight = torch.zeros(len(index.labels), dtype=torch.float64)
    for rows in groups.values():
        kept = torch.tensor(rows)[run.subset(len(rows), max(FEWEST_PER_LABEL, int(share * len(rows))))]
        weight[kept] = len(rows) / len(kept)
    return weight


def chosen(batch: Batch, mask: Tensor) -> Iterator[Samples]:
    start = 0
    for chunk in batch:
        mine = mask[start : start + len(chunk)].numpy()
        start += len(chunk)
        if mine.any():
            yield chunk if mine.all() else chunk.take(mine)


def read(
    batch: Batch,
    index: Index,
    weight: Tensor,
    space: Space,
    run: Run,
    *,
    previous: Mapping[str, str | None],
    irrelevant: Tensor,
    kept: Collection[str] = (),
) -> tuple[Pool, list[str]]:
    """The features of the rows that have a weight, and their ids."""
    taken = weight > 0
    numbers = taken.nonzero()[:, 0].tolist()
    ids = [index.ids[row] for row in numbers]
    rows = gather(chosen(batch, taken), len(ids), space, run)
    changed = {str(name): to_label(label) for name, label in previous.items()}
    before = [changed.get(index.ids[row], index.labels[row]) for row in numbers]
    names = tuple(dict.fromkeys([*rows.names, *(label for label in before if label is not None)]))
    if len(names) > MAX_PROTOTYPES:
        raise LimitError(f"The samples have {len(names)} different labels; the most is {MAX_PROTOTYPES}.")
    code: dict[str | None, int] = {name: k for k, name in enumerate(names)}
    pool = Pool(
        rows=replace(rows, names=names),
        weight=weight[taken],
        previous=torch.tensor([code.get(label, -1) for label in before], dtype=torch.long),
        irrelevant=irrelevant[taken] & (rows.label < 0),
        kept=index.among(kept)[taken],
    )
    return pool, ids
