import math

import pytest

from collannot_torch import CollannotError, Library
from collannot_torch.library import write_playlist
from collannot_torch.library.ranking import labels_named
from tests.library.material import VOCABULARY, make_song


def vector(annotation):
    return [annotation["scores"][category][label] for category, label in VOCABULARY.labels]


@pytest.mark.parametrize(
    ("word", "names"),
    [
        ("JAZZ", ["genre.Jazz"]),
        ("hip-hop", ["genre.HipHop"]),
        ("rock", ["genre.SoftRock"]),
        ("guitar", ["instrument.AcousticGuitar", "instrument.ElectricGuitar"]),
        ("strong", ["rhythm.Strong", "arousal.Strong"]),
        ("arousal.strong", ["arousal.Strong"]),
    ],
)
def test_words_name_labels(word, names):
    assert [VOCABULARY.names[place] for place in labels_named(word, VOCABULARY)] == names


@pytest.mark.parametrize(
    ("word", "message"),
    [("paino", "did you mean piano"), ("softrok", "mean softrock(?!.*genre.softrock)"), ("%", "genre: Jazz, HipHop")],
)
def test_an_unknown_word_gets_a_suggestion_or_the_vocabulary(word, message):
    with pytest.raises(CollannotError, match=message):
        labels_named(word, VOCABULARY)


def test_search_ranks_by_the_probability_of_all_words(library, music):
    def probability(scores):
        guitar = max(scores["instrument"]["AcousticGuitar"], scores["instrument"]["ElectricGuitar"])
        return scores["genre"]["Jazz"] * guitar * (1 - scores["arousal"]["Slow"])

    expected = sorted(((probability(song["scores"]), song["path"]) for song in library.tag(music)), reverse=True)
    assert [(match["fit"], match["path"]) for match in library.search("jazz guitar -slow", limit=3)] == expected[:3]


def test_search_leaves_out_deleted_files_and_gives_titles(library, music):
    make_song(music / "0.opus", tags={"title": "Jóga", "artist": "Björk"})
    library.tag(music)
    for song in music.glob("*.flac"):
        song.unlink()
    assert [(match["artist"], match["title"]) for match in library.search("jazz")] == [("Björk", "Jóga")]


def test_similar_ranks_by_distance_from_the_mean_of_indexed_and_other_songs(library, music, analysed, tmp_path):
    first, *others = library.tag(music)
    [new] = library.stream(make_song(tmp_path / "new.flac", 999), remember=False)
    centre = [(a + b) / 2 for a, b in zip(vector(first), vector(new), strict=True)]
    expected = {song["path"]: 1 - math.dist(vector(song), centre) / math.sqrt(len(centre)) for song in others}
    analysed.clear()
    matches = library.similar([first["path"], new["path"]])
    assert [match["path"] for match in matches] == sorted(expected, key=expected.get, reverse=True)
    assert {match["path"]: match["fit"] for match in matches} == pytest.approx(expected)
    assert analysed == ["new.flac"]
    assert len(library.songs()) == 4


def test_searching_uses_the_model_that_has_tagged_the_most(library, music):
    with Library(model="thorough") as thorough:
        thorough.tag(music)
        library.tag(music / "0.flac")
        assert library.search("jazz") == thorough.search("jazz")
    with Library(model="default") as chosen:
        assert len(chosen.search("jazz")) == 1


def test_searching_before_anything_is_tagged_says_what_to_do(library, tmp_path):
    library.tag(tmp_path / "missing.mp3")
    with pytest.raises(CollannotError, match="collannot tag"):
        library.search("jazz")


def test_a_playlist_has_two_lines_for_a_song_whatever_its_name(tmp_path):
    plain, awkward = tmp_path / "Jóga, #1.mp3", tmp_path / "a\n#EXTINF:b.mp3"
    songs = [{"path": str(plain), "duration": 61.2, "title": "x\r\ny", "artist": "z"}, {"path": str(awkward)}]
    write_playlist(songs, tmp_path / "list.m3u")
    lines = (tmp_path / "list.m3u").read_text("utf-8").splitlines()
    assert lines == ["#EXTM3U", "#EXTINF:61,z - x y", str(plain), "#EXTINF:-1,a #EXTINF:b", awkward.as_uri()]
