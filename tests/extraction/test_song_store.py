import pytest
import torch

from collannot_torch.extraction import SongStore


def test_songs_come_back_as_they_went_in():
    songs = [{"beats": torch.randn(3, steps).T, "bpm": torch.randn(1, 1)} for steps in (5, 1, 2000)]
    store = SongStore(iter(songs))
    torch.testing.assert_close(list(store), songs, atol=0, rtol=0)
    torch.testing.assert_close([store[-1], *store[:2]], [songs[-1], *songs[:2]], atol=0, rtol=0)


def test_changing_a_song_leaves_the_store_as_it_was():
    store = SongStore([{"beats": torch.ones(2, 3)}])
    store[0]["beats"].zero_()
    assert store[0]["beats"].all()


def test_a_store_may_be_empty():
    store = SongStore([])
    assert len(store) == 0
    with pytest.raises(IndexError):
        store[0]
