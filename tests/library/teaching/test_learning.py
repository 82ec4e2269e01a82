import json

import numpy as np
import pytest

from collannot_torch import CollannotError, Library
from collannot_torch.library.teaching.examples import gather, groups_of
from collannot_torch.library.teaching.review import most_instructive
from collannot_torch.tagger import Tagger
from tests.library.material import make_song
from tests.library.shelves import MODEL, names, shelve, shelve_clusters


@pytest.fixture
def clusters(tmp_path):
    shelve_clusters(tmp_path)


def test_learning_spreads_the_owners_words_keeps_the_rest_and_can_be_forgotten(clusters, collannot, tmp_path):
    def tagged():
        return [json.loads(line) for line in collannot("tag", "music", "--format", "jsonl")[1].splitlines()]

    status, output, _ = collannot("learn")
    assert (status, output.splitlines()[0]) == (0, "genre: 48 songs, 98% right on held-out artists")
    assert "need more examples: Rarity" in output
    songs = tagged()
    assert [song["labels"]["genre"] for song in songs[48:]] == [["Zork"], ["Blip-Core"], ["Wub"]] * 4
    ready_made = Tagger.load(MODEL).vocabulary
    assert {*songs[0]["labels"]} == {"ready_made_genre", *(category.name for category in ready_made.categories)}
    with Library() as library:
        assert "genre.Zork" in Tagger.load(library.own_model).vocabulary.names
        assert set(names(library.search("zork", 19))) == {f"{n:02}" for n in range(3, 60, 3)}
        [lesson] = library.lessons()
        assert lesson["categories"]["genre"]["words"]["Zork"] == {
            **{"examples": 15, "artists": 8, "precision": 15 / 16, "recall": 1, "needs_more": False}
        }
        assert {int(name) for name in names(q["song"] for q in library.review(limit=50))} == set(range(48, 60))
        assert collannot("learn", "--forget")[0] == 0
        assert library.own_model is None
        assert library.collection.model.vocabulary == ready_made


def test_no_song_is_lost_to_searches_when_the_model_changes_while_it_is_tagged(clusters, tmp_path):
    later = make_song(tmp_path / "later.flac", waveform=np.sin(np.arange(96_000) / 20) / 3)
    with Library() as library, Library(model=MODEL) as ready_made, Library() as own:
        running = ready_made.stream(MODEL.with_name("song.flac"))
        library.learn()
        assert names(running) == names(library.search("path:song.flac")) == ["song"]
        assert own.model_file.tagger
        running = own.stream(later)
        library.forget()
        assert names(running) == ["later"]
        assert len(ready_made.collection) == 62


def test_doubts_lists_the_wrong_tag_until_the_owner_has_spoken(clusters, collannot, tmp_path):
    [doubt] = map(json.loads, collannot("doubts", "--format", "jsonl")[1].splitlines())
    assert (names([doubt]), doubt["category"], doubt["said"], doubt["heard"]) == (["00"], "genre", ["Wub"], ["Zork"])
    collannot("correct", doubt["path"], "genre=Wub")
    assert collannot("doubts")[1:] == ("", "No tag is in doubt.\n")


def test_what_we_wrote_is_never_learnt(library, music):
    library.write(library.tag(music))
    library.tag(music)
    assert all(b"GENRE=" in song.read_bytes().upper() for song in music.iterdir())
    assert not gather(library.collection, np.arange(4))
    with pytest.raises(CollannotError, match="no song has labels of your own for 'genre'"):
        library.learn(fields=["genre"])


def test_writing_a_search_result_leaves_the_files_own_tag_the_owners(library, tmp_path):
    library.tag(make_song(tmp_path / "a.flac", tags={"genre": "Bebop"}))
    [edit] = library.write(library.search("bebop"), overwrite=True, fields=["genre", "bpm"])
    assert [change.field for change in edit.changes] == ["bpm"]


def heard_as(label, count, genre=None):
    tags = {"genre": genre} if genre else {}
    scores = {"genre": {"Jazz": 0.02, "HipHop": 0.02, "SoftRock": 0.02, label: 0.9}}
    return [{"path": f"{label}{genre}{n}.mp3", "scores": scores, "tags": tags} for n in range(count)]


@pytest.mark.parametrize(
    ("own", "words"),
    [
        (["Bebop"], {"Bebop", "Jazz", "HipHop"}),
        (["Bebop", "Swing", "Cool"], {"Bebop", "Swing", "Cool", "HipHop"}),
    ],
)
def test_ready_made_words_stay_unless_a_scheme_of_the_owners_covers_their_music(library, tmp_path, own, words):
    tagged = [song for word in own for song in heard_as("Jazz", 3, word)]
    shelve(library, tmp_path, tagged + heard_as("Jazz", 8) + heard_as("HipHop", 8))
    rows = np.arange(len(library.collection))
    [examples] = gather(library.collection, rows)
    assert set(examples.words) == words
    assert {word for lent in examples.lent.values() for word in lent} == words - set(own)


@pytest.mark.parametrize("rare_example", [[], heard_as("HipHop", 1, "Rarity")])
def test_a_single_song_unlike_all_examples_keeps_its_ready_made_word(library, tmp_path, rare_example):
    tagged = [song for word in ("Bebop", "Swing", "Cool") for song in heard_as("Jazz", 3, word)]
    shelve(library, tmp_path, tagged + rare_example + heard_as("Jazz", 2) + heard_as("HipHop", 1))
    [examples] = gather(library.collection, np.arange(len(library.collection)))
    assert {library.collection.paths[row].rpartition("/")[2]: words for row, words in examples.lent.items()} == {
        "HipHopNone0.mp3": ("HipHop",)
    }


def test_artists_and_albums_stay_together_but_compilations_do_not_join_everything(library, tmp_path):
    credits = [("A", "One"), ("a", "Two"), ("B", "Two"), (None, "Three"), (None, "Three"), (None, None), (None, None)]
    credits += [(f"Guest {n}", "Hits") for n in range(40)]
    shelve(library, tmp_path, [{"path": f"{n:02}.mp3", "artist": a, "album": b} for n, (a, b) in enumerate(credits)])
    groups = groups_of(library.collection, np.arange(len(credits)))
    assert np.unique(groups[:7], return_inverse=True)[1].tolist() == [0, 0, 0, 1, 1, 2, 3]
    assert np.bincount(groups).max() == 25


def test_the_queue_asks_once_about_each_kind_of_unsure_song_that_no_answer_covers():
    kinds = np.arange(40) % 4
    probabilities = np.where(kinds[:, None] == 0, [0.99, 0.01], [0.5, 0.5])
    rows = most_instructive(np.eye(4)[kinds], probabilities, np.arange(2, 40), np.array([1]), limit=2)
    assert sorted(kinds[rows]) == [2, 3]
