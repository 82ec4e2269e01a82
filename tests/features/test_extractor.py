import pytest
import torch

from collannot_torch.errors import CollannotError
from collannot_torch.features.extractor import FeatureExtractor
from collannot_torch.features.settings import FeatureSettings
from collannot_torch.features.streams import separate
from tests.features.checks import assert_same, music, run


def test_sets_together_give_what_each_gives_alone():
    row = music(3)
    duan, sordo, both = (
        run(FeatureExtractor(FeatureSettings(sets)), row)[0] for sets in (("duan",), ("sordo",), ("duan", "sordo"))
    )
    assert_same(both, duan | sordo, tolerance=0)


def test_the_key_alone_is_that_of_sordos_descriptors():
    key, sordo = (run(FeatureExtractor(FeatureSettings((name,))), music(3))[0] for name in ("key", "sordo"))
    assert torch.equal(key["key_scores"], sordo["key_scores"])


def test_without_lengths_all_of_a_row_counts():
    extractor, row = FeatureExtractor(FeatureSettings(("duan",))), music(3)
    assert_same(separate(extractor(row[None]))[0], run(extractor, row)[0], tolerance=0)


@pytest.mark.parametrize("shape", [(16_000,), (16_000, 2), (1, 2, 16_000), (1, 100)])
def test_waveforms_of_another_shape_are_refused(shape):
    with pytest.raises(CollannotError, match=r"\(batch, samples\)"):
        FeatureExtractor(FeatureSettings(sets=()))(torch.zeros(shape))
