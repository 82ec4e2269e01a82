import numpy as np
import pytest

from collannot_torch.library import Playlist
from collannot_torch.library.search.similarity import WHITENING, Space
from tests.library.material import make_song
from tests.library.shelves import names, shelve


def summary(values):
    return {"texture_levels": np.float32(values)[None], "bpm": np.float32([[120]])}


@pytest.fixture
def circle(library, tmp_path):
    """Sixty songs whose sounds lie around a circle, in the order of their names."""
    random = np.random.default_rng(0)
    angles = np.arange(60) * np.pi / 30
    sounds = np.cos(angles[:, None] - random.uniform(0, 7, 32)) + random.normal(0, 0.01, (60, 32))
    songs = [{"path": f"{n:02}.mp3", "summary": summary(sound), "year": 2000 + n % 2} for n, sound in enumerate(sounds)]
    shelve(library, tmp_path, songs)
    return lambda number: tmp_path / f"{number:02}.mp3"


def test_the_space_is_that_of_partly_whitened_principal_components():
    values = np.random.default_rng(0).normal(size=(50, 20)) @ np.random.default_rng(1).normal(size=(20, 20))
    summaries = list(map(summary, values))
    left, deviations, _ = np.linalg.svd((values - values.mean(0)) / values.std(0), full_matrices=False)
    expected = left * deviations ** (1 - WHITENING)
    expected /= np.linalg.norm(expected, axis=1, keepdims=True)
    vectors = Space.fit(summaries).vectors(summaries)
    np.testing.assert_allclose(vectors @ vectors.T, expected @ expected.T, atol=2e-3)


def test_similar_lists_the_neighbours_that_match_the_query(library, circle):
    assert set(names(library.similar(circle(10), 4))) == {"08", "09", "11", "12"}
    assert set(names(library.similar(circle(10), 4, where="year:2001"))) == {"07", "09", "11", "13"}
    assert names(library.similar([circle(10), circle(14)], 1)) == ["12"]
    assert len(library.similar(circle(10), None)) == 59
    assert all(2 <= int(name) <= 18 for name in names(library.similar(circle(10), None, playlist=Playlist())))


def test_a_path_leads_from_one_song_to_the_other_in_even_steps(library, circle):
    path = list(map(int, names(library.similar(circle(5), 5, to=circle(25)))))
    assert (path[0], path[-1]) == (5, 25)
    assert set(np.diff(path)) <= {4, 5, 6}


def test_an_example_from_outside_is_heard_and_not_added(library, music, analysed, tmp_path):
    library.tag(music)
    analysed.clear()
    [nearest, *others] = library.similar(make_song(tmp_path / "new.wav", 300))
    assert (names([nearest]), nearest["fit"], len(others)) == (["2"], pytest.approx(1, abs=1e-2), 3)
    assert (analysed, len(library.songs())) == (["new.wav"], 4)


def test_without_summaries_songs_are_compared_by_their_labels(library, tmp_path):
    scores = [{"Jazz": 0.9}, {"HipHop": 0.9}, {"Jazz": 0.7}, {"SoftRock": 0.9}]
    shelve(library, tmp_path, [{"path": f"{n}.mp3", "scores": {"genre": own}} for n, own in enumerate(scores)])
    assert names(library.similar(tmp_path / "0.mp3", 1)) == ["2"]
