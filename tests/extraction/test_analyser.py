import numpy as np
import pytest
import torch

from collannot_torch.audio import Excerpt
from collannot_torch.errors import CollannotError
from collannot_torch.extraction.analyser import analyse, choose_batch
from collannot_torch.streams import Steps


def excerpts(*lengths, long_song=False):
    return [Excerpt(0, np.ones(length, np.float32), long_song) for length in lengths]


def extractor_with_room_for(rows):
    def extractor(waveforms, lengths, long_song):
        if len(waveforms) > rows:
            raise torch.OutOfMemoryError
        return {"sum and length": Steps.single(torch.stack([waveforms.sum(1), lengths], 1))}

    return extractor


def test_a_batch_holds_the_oldest_section_and_those_like_it():
    waiting = [*excerpts(100, 20, 90), *excerpts(100, long_song=True), *excerpts(300, 110, 100)]
    assert choose_batch(waiting, samples=1000) == [0, 2, 5, 6]
    assert choose_batch(waiting, samples=330) == [0, 2, 5]
    assert choose_batch(waiting, samples=0) == [0]


def test_a_batch_that_does_not_fit_is_split():
    songs = analyse(extractor_with_room_for(2), excerpts(3, 4, 5, 6, 7), torch.device("cpu"))
    assert [song["sum and length"].tolist() for song in songs] == [[[length, length]] for length in range(3, 8)]


def test_a_device_too_small_for_one_section_is_named():
    with pytest.raises(CollannotError, match="cpu has too little free memory"):
        analyse(extractor_with_room_for(0), excerpts(3, 4), torch.device("cpu"))
