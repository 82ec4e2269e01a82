import pytest

from collannot_torch.features.texture.cochleagram import Cochleagram
from collannot_torch.features.texture.metre import MULTIPLES, Metre
from tests.features.texture.signals import analyse, hits


@pytest.mark.parametrize("period", [0.6, 0.72])
@pytest.mark.parametrize(("offbeat", "other"), [(1 / 2, 2 / 3), (2 / 3, 1 / 2)])
def test_straight_and_swung_offbeats_are_told_apart_at_any_tempo(period, offbeat, other):
    sound = hits(0, period=period) + 0.2 * hits(offbeat, period=period)
    metre = dict(zip(MULTIPLES, Metre()(analyse(Cochleagram(), sound))[0].mean(0).tolist(), strict=True))
    assert metre[offbeat] > metre[other] + 0.2
