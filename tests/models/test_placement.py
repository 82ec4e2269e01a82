import pytest
import torch

from collannot_torch.errors import CollannotError
from collannot_torch.features.streams import Steps
from collannot_torch.models.header import StreamShape
from collannot_torch.models.placement import Placement, columns_of


def layout(**dims):
    return {name: StreamShape(width, 1) for name, width in dims.items()}


def test_the_backbones_tags_are_the_high_level_descriptors_and_the_semantic_space():
    shapes = layout(descriptors=5, msd_embedding=7, msd_pooled=9, msd_tags=3, mtt_tags=4)
    streams = {name: Steps(torch.randn(2, 6, shape.dims), torch.tensor([6, 6])) for name, shape in shapes.items()}
    placement = Placement(shapes, hybrid=True, classifies=True)
    measured = placement.measure(streams)
    tags = torch.cat([streams["msd_tags"].values, streams["mtt_tags"].values], 2).sigmoid().mean(1)
    assert (placement.classifiers, placement.parts) == (None, ["pca", "semantic"])
    torch.testing.assert_close(measured["semantic"], tags)
    torch.testing.assert_close(columns_of(measured), torch.cat([streams["descriptors"].values.mean(1), tags], 1))


def test_a_songs_tempo_is_the_median_of_its_own_sections():
    tempi = Steps(torch.tensor([[100.0, 200, 101, 0, 0]])[..., None], torch.tensor([3]))
    placement = Placement(layout(descriptors=2, bpm=1), hybrid=True, classifies=False)
    assert placement.measure({"descriptors": Steps.single(torch.ones(1, 2)), "bpm": tempi})["tempo"].item() == 101


@pytest.mark.parametrize(("stream", "width"), [("bpm", 2), ("mfcc_gaussian", 13)])
def test_a_stream_of_the_wrong_width_is_named(stream, width):
    with pytest.raises(CollannotError, match=f"{stream} has {width} values"):
        Placement(layout(descriptors=2, **{stream: width}), hybrid=True, classifies=False)
