import json
import math
from pathlib import Path

import pytest

from collannot_torch import CollannotError
from collannot_torch.features.facts import KEYS
from collannot_torch.labels.vocabulary import Category, Vocabulary
from collannot_torch.library import Playlist
from collannot_torch.library.search.finder import Finder
from collannot_torch.library.search.keys import camelot, compatible_keys, parse_key
from tests.library.shelves import names, shelve

TABLE = json.loads((Path(__file__).parents[1] / "query_cases.json").read_text("utf-8"))


@pytest.fixture
def shelved(library, tmp_path):
    shelve(library, tmp_path.resolve(), TABLE["songs"], Vocabulary.from_dict(TABLE["vocabulary"]))
    return library


def test_every_case_of_the_table_that_the_web_page_shares(shelved, tmp_path):
    shelved.correct(tmp_path / "music/g", {"bpm": 174})

    def answer(query):
        try:
            return {"query": query, "ids": (Finder(shelved.collection, None).select([query], "fit") + 1).tolist()}
        except CollannotError:
            return {"query": query, "error": True}

    assert [answer(case["query"]) for case in TABLE["cases"]] == TABLE["cases"]


def test_search_ranks_by_the_probability_of_all_words_and_filters_by_fields(shelved):
    def probability(song):
        guitar = max(song["scores"]["instrument"][f"{kind} Guitar"] for kind in ("Acoustic", "Electric"))
        return song["scores"]["genre"]["Jazz"] * guitar * (1 - song["scores"]["tempo"]["Slow"])

    expected = sorted((probability(song) for song in TABLE["songs"] if song.get("year", 2000) < 1997), reverse=True)
    assert [match["fit"] for match in shelved.search("jazz guitar -slow year:..1996")] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("arguments", "found"),
    [
        (["hard rock", "-n", "1"], ["hells"]),
        (["-hard rock", "rock", "-n1"], ["bop"]),
        (["genre:Hard Rock", "-n1"], ["hells"]),
        (["-style:hard rock", "rock", "-n1"], ["bop"]),
        (["artist:miles davis"], ["so what"]),
        (["key:A minor", "or", "-bpm:..140", "year:1970.."], ["explain", "bop"]),
        (["jazz -fast bpm:..100", "--limit=1"], ["explain"]),
        (["of blue"], ["so what"]),
        (["key:8A~", "--order", "bpm"], ["explain", "hells", "world", "so what"]),
    ],
)
def test_the_command_keeps_the_order_and_the_phrases_of_its_arguments(shelved, collannot, arguments, found):
    status, output, _ = collannot("search", *arguments, "--format", "jsonl")
    assert (status, names(map(json.loads, output.splitlines()))) == (0, found)


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("paino", "did you mean piano"),
        ("jazz -fats", "did you mean fast"),
        ("%", "genre: Jazz, Rock"),
        ("", "one word"),
    ],
)
def test_a_word_that_finds_nothing_gets_a_suggestion_or_the_vocabulary(shelved, query, message):
    with pytest.raises(CollannotError, match=message):
        shelved.search(query)


def test_search_leaves_out_deleted_files_and_gives_names_and_camelot_keys(shelved, tmp_path, collannot):
    (tmp_path / "music/d/world.ogg").unlink()
    [match] = shelved.search("year:1997")
    assert (match["artist"], match["title"], match["camelot"]) == ("Björk", "Jóga", "11A")
    assert collannot("search", "bjork")[1].endswith("joga.opus  (Björk - Jóga)  130 BPM, F# minor 11A\n")


def test_a_ready_made_label_speaks_until_the_model_has_learnt_the_owners_word_of_that_name(library, tmp_path):
    categories = Category("ready_made_genre", ("Jazz", "Pop", "Rock"), 0, 3), Category("genre", ("Rock", "Zork"), 0, 2)
    heard = {"scores": {"ready_made_genre": {"Jazz": 0.9, "Pop": 0.9, "Rock": 0.9}}}
    songs = [{"path": "heard.mp3", **heard}, {"path": "tagged.mp3", "tags": {"genre": "Jazz;Rock"}}]
    shelve(library, tmp_path, songs, Vocabulary(categories))
    expected = {"jazz": ["tagged", "heard"], "pop": ["heard"], "rock": ["tagged"]}
    for field in ("", "genre:"):
        assert {word: names(library.search(field + word, playlist=Playlist())) for word in expected} == expected
    assert names(library.search("ready_made_genre:rock", playlist=Playlist())) == ["heard"]


def test_searching_uses_the_model_that_has_tagged_the_most(library, music):
    with type(library)(model="thorough") as thorough:
        thorough.tag(music)
        library.tag(music / "0.flac")
        assert library.search("jazz") == thorough.search("jazz")
    with type(library)(model="default") as chosen:
        assert len(chosen.search("jazz")) == 1


def test_searching_before_anything_is_tagged_says_what_to_do(library):
    with pytest.raises(CollannotError, match="tag a folder first"):
        library.search("jazz")


def test_the_camelot_wheel_goes_by_fifths_and_compatible_keys_share_six_notes():
    def notes(key):
        minor, tonic = divmod(KEYS.index(key), 12)
        return {(tonic + step) % 12 for step in ((0, 2, 3, 5, 7, 8, 10) if minor else (0, 2, 4, 5, 7, 9, 11))}

    assert [camelot(key) for key in ("B major", "G# minor", "F major", "C# minor")] == ["1B", "1A", "7B", "12A"]
    for key in KEYS:
        fewest = {other: 6 if other[-5:] == key[-5:] else 7 for other in KEYS}
        assert compatible_keys(key) == {other for other in KEYS if len(notes(key) & notes(other)) >= fewest[other]}
        assert parse_key(camelot(key)) == parse_key(key) == key
    assert list(map(parse_key, ("1m", "1d", "A♭m", "Bbmaj", "o", str(math.pi)))) == [
        *("A minor", "C major", "G# minor", "Bb major", None, None)
    ]
