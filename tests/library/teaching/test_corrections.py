import json
import shutil

import numpy as np
import pytest

from collannot_torch import CollannotError, Library
from collannot_torch.labels import read_labels
from collannot_torch.tagger import Tagger
from tests.library.material import make_song
from tests.library.shelves import MODEL, names, shelve


def test_a_correction_follows_the_audio_through_a_move_another_model_and_a_new_index(library, music, tmp_path):
    assert library.correct(music / "1.flac", {"Genre": "salsa;hip-hop", "bpm": "174", "key": "8a"}) == 1
    library.__exit__()
    for file in tmp_path.glob("index.sqlite*"):
        file.unlink()
    (music / "1.flac").unlink()
    make_song(music / "retagged.flac", 250, tags={"title": "Moved"})
    with Library(model="another") as other:
        *rest, song = other.tag(music)
        assert (song["labels"]["genre"], song["bpm"], song["key"]) == (["salsa", "HipHop"], 174, "A minor")
        assert song["scores"]["genre"] == {"Jazz": 0, "HipHop": 1, "SoftRock": 0, "salsa": 1}
        assert song["own"] == dict.fromkeys(("genre", "bpm", "key"), "correction")
        assert not any("own" in song for song in rest)
        assert names(other.search("Salsa bpm:170..180 is:corrected")) == ["retagged"]
        assert "retagged" not in names(other.search("jazz"))


def test_corrections_are_listed_exported_as_a_label_table_and_taken_back(analysed, music, collannot, tmp_path):
    plain = collannot("tag", music, "--format", "jsonl")[1]
    assert collannot("correct", music, "mood=Calm;Sad", "genre=-")[::2] == (0, "Corrected 4 songs.\n")
    collannot("correct", music / "0.flac", "mood=", "genre=Jazz")
    listed = collannot("correct", "--list", music / "0.flac", music / "1.flac")[1].replace(f"{music}/", "")
    assert listed == "0.flac  genre=Jazz\n1.flac  genre=-\n1.flac  mood=Calm;Sad\n"
    collannot("correct", "--list", "-o", "mine.csv")
    table = read_labels(tmp_path / "mine.csv")
    assert dict(zip(table.vocabulary.names, table.present.sum(0), strict=True)) == {
        "genre.Jazz": 1,
        "mood.Calm": 3,
        "mood.Sad": 3,
    }
    collannot("correct", music, "mood=", "genre=")
    assert collannot("tag", music, "--format", "jsonl")[1] == plain


def test_a_line_that_a_kill_cut_off_loses_no_other_correction(library, music, tmp_path):
    library.correct(music / "0.flac", {"bpm": 90})
    with (path := tmp_path / "corrections-for-index.jsonl").open("ab") as log:
        log.write(b'\n{"fields": {"bpm": 1\n\0\0\0\0\0')
    library.correct(music / "1.flac", {"bpm": 91})
    assert [correction["value"] for correction in Library().corrections()] == [90, 91]
    path.write_text('{"field": {"bpm": 90}}')
    with pytest.raises(CollannotError, match=r"line 1 of .* is no correction"):
        library.corrections()


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"bpm": "nan"}, "from 20 to 999"),
        ({"key": "H"}, "is no key"),
        ({"gnere": "Jazz"}, "did you mean genre"),
        ({"artist": "X"}, "cannot be corrected"),
        ({"genre": "a\x1bb"}, "printable"),
    ],
)
def test_a_bad_correction_names_its_fault_and_keeps_nothing(library, music, fields, message):
    with pytest.raises(CollannotError, match=message):
        library.correct(music, {"mood": "Calm"} | fields)
    assert not library.corrections()


def test_the_owner_outranks_the_model_and_a_tag_that_it_lacks_hides_nothing(library, tmp_path):
    sure = {"scores": {"genre": {"Jazz": 1.0}}, "bpm": 100.0, "key": "C major"}
    songs = [
        {"path": "a.mp3", **sure},
        {"path": "b.mp3", "tags": {"genre": "jazz", "bpm": 128.0, "key": "8A"}, "bpm": 64.0},
        {"path": "c.mp3", "tags": {"genre": "Hip Hop/Trip-Hop"}, **sure},
        {"path": "d.mp3", "tags": {"genre": "Bebop"}, **sure},
        {"path": "e.mp3", "tags": {"genre": "Jazz"}},
    ]
    shelve(library, tmp_path, songs)
    library.correct(tmp_path / "e.mp3", {"genre": ["triphop"]})
    assert names(library.search("jazz")) == ["b", "a", "d"]
    assert names(library.search("trip hop")) == ["c", "e"]
    [match] = library.search("bpm:128 key:Am")
    assert match["own"] == {"genre": "file", "bpm": "file", "key": "file"}
    assert library.search("bebop")[0]["labels"]["genre"] == ["Bebop", "Jazz"]


def test_a_track_of_a_cue_sheet_is_corrected_alone(library, tmp_path):
    album = make_song(tmp_path / "album.flac", waveform=np.random.default_rng(0).uniform(-0.3, 0.3, 96_000))
    tracks = "".join(f" TRACK 0{n + 1} AUDIO\n  INDEX 01 00:0{n}:00\n" for n in range(2))
    (tmp_path / "album.cue").write_text(f'FILE "album.flac" WAVE\n{tracks}')
    library.correct(f"{album}#2", {"bpm": 140})
    assert [(song["track"], song["start"], song["end"]) for song in library.search("bpm:140")] == [(2, 1, 2)]
    assert [song["track"] for song in library.similar(f"{album}#2")] == [1]
    with pytest.raises(CollannotError, match="has no track 3"):
        library.correct(f"{album}#3", {"bpm": 140})


def test_answers_are_evidence_for_other_categories_and_what_write_writes(collannot, tmp_path):
    def tagged():
        return json.loads(collannot("tag", song, "--model", MODEL, "--format", "jsonl", "--write", "--fields=genre")[1])

    song = shutil.copy(MODEL.with_name("song.flac"), tmp_path)
    [given] = Tagger.load(MODEL).tag(song, given={song: {"genre": ["Pop"]}})
    plain = tagged()
    collannot("correct", song, "genre=pop")
    assert tagged()["scores"]["mood"] == pytest.approx(given["scores"]["mood"], abs=1e-4)
    assert given["scores"]["mood"] != pytest.approx(plain["scores"]["mood"], abs=1e-3)
    assert b"=Pop" in (tmp_path / "song.flac").read_bytes()
    explained = {reason["label"]: reason["probability"] for reason in Library().explain(song)}
    assert explained["mood.a"] == pytest.approx(given["scores"]["mood"]["a"], abs=1e-4)
    collannot("correct", song, "genre=")
    assert tagged()["scores"]["mood"] == pytest.approx(plain["scores"]["mood"], abs=1e-5)
