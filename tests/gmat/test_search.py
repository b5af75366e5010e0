"""The search for neighbours, against every distance."""

import pytest
import torch

from gmat.encoders.search import NEARBY, likely_neighbours, nearest
from gmat.run import Run
from gmat.settings import Settings


def clusters(rows):
    generator = torch.Generator().manual_seed(0)
    centres = 2 * torch.randn(8, 16, generator=generator)
    return centres[torch.randint(8, (rows,), generator=generator)] + torch.randn(
        rows, 16, generator=generator
    )


def test_the_exact_search_agrees_with_all_distances():
    x = clusters(333).double()
    distance, number = nearest(x[:50], x[50:], 5, Run(Settings(), "cpu"))
    expected = torch.cdist(x[:50], x[50:]).topk(5, largest=False)
    torch.testing.assert_close(distance, expected.values)
    assert torch.equal(number, expected.indices)


@pytest.mark.parametrize("order", ["random", "sorted"])
def test_the_search_by_cells_finds_nearly_all_neighbours_and_those_of_a_tiny_cluster(order):
    x = clusters(4 * NEARBY + 500)
    x = x[x[:, 0].argsort()] if order == "sorted" else x
    x[1:13] += 30
    found = likely_neighbours(x, 10, Run(Settings(), "cpu"))
    rows = torch.arange(0, len(x), 20)
    true = torch.cdist(x[rows], x).topk(11, largest=False).indices[:, 1:]
    assert (true[:, :, None] == found[rows, None]).any(2).float().mean() > 0.98
    assert set(found[1:13].flatten().tolist()) == set(range(1, 13))
