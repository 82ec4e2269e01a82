from types import SimpleNamespace

import pytest
import torch

from collannot_torch.training import pieces
from collannot_torch.training.pieces import PIECE_STEPS, PieceBatches, PieceStore

LENGTHS = [1, 700, PIECE_STEPS, PIECE_STEPS + 1, 30, 1000]
OWNERS = torch.arange(6).repeat_interleave(torch.tensor(LENGTHS))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setitem(pieces.PRODUCT_VALUES, "cpu", 2500)
    monkeypatch.setitem(pieces.PRODUCTS_PER_BATCH, "cpu", 2)


def handed_out(processes, sketching):
    """Over all processes, the steps' numbers and their weights."""
    store, steps, counts = PieceStore(torch.arange(len(OWNERS))[:, None].float().split(LENGTHS)), [], set()
    for rank in range(processes):
        run = SimpleNamespace(device=torch.device("cpu"), rank=rank, processes=processes)
        batches = list(PieceBatches(store, 4, 3, run, lambda: sketching))
        counts.add(len(batches))
        for points, weights, songs in (product for batch in batches for product in batch):
            steps.append((points[weights > 0][:, 0].long(), weights[weights > 0]))
            assert torch.equal(OWNERS[steps[-1][0]], songs[:, None].expand_as(weights)[weights > 0])
    assert len(counts) == 1
    return map(torch.cat, zip(*steps, strict=True))


@pytest.mark.parametrize("processes", [1, 3, 40])
def test_processes_get_equally_many_batches_and_between_them_every_step_once(processes):
    steps, weights = handed_out(processes, sketching=False)
    assert steps.sort().values.tolist() == list(range(len(OWNERS)))
    assert (weights == 1).all()


@pytest.mark.parametrize("processes", [1, 3])
def test_a_sketch_is_spread_over_each_song_and_weighs_as_much_as_the_song(processes):
    steps, weights = handed_out(processes, sketching=True)
    assert OWNERS[steps].bincount().max() <= PIECE_STEPS
    assert OWNERS[steps].bincount(weights).tolist() == pytest.approx(LENGTHS, rel=1e-4)
    assert steps[OWNERS[steps] == 5].float().mean() == pytest.approx(len(OWNERS) - 500, abs=10)
