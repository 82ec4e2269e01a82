from types import SimpleNamespace

import pytest
import torch

from collannot_torch.training import pieces
from collannot_torch.training.pieces import PieceBatches, PieceStore


@pytest.mark.parametrize("processes", [1, 3, 40])
def test_processes_get_equally_many_batches_and_between_them_every_step_once(processes, monkeypatch):
    monkeypatch.setitem(pieces.PRODUCT_VALUES, "cpu", 5000)
    monkeypatch.setitem(pieces.PRODUCTS_PER_BATCH, "cpu", 2)
    lengths = [1, 700, 256, 257, 30, 1000]
    owners = torch.arange(6).repeat_interleave(torch.tensor(lengths))
    store, seen, counts = PieceStore(torch.arange(len(owners))[:, None].float().split(lengths)), [], set()
    for rank in range(processes):
        batches = PieceBatches(store, 4, 3, SimpleNamespace(device=torch.device("cpu"), rank=rank, processes=processes))
        counts.add(len(batches))
        for points, weights, songs in (product for batch in batches for product in batch):
            seen.append(points[weights > 0][:, 0].long())
            assert torch.equal(owners[seen[-1]], songs[:, None].expand_as(weights)[weights > 0])
    assert len(counts) == 1
    assert torch.cat(seen).sort().values.tolist() == list(range(len(owners)))
