from collannot_torch.cli.formats import Format, render
from collannot_torch.labels.vocabulary import Category, Value, Vocabulary

VOCABULARY = Vocabulary(
    (Category("kind", ("Music", "Speech"), 1, 1), Category("genre", ("Jazz",), 0, 1)),
    values=(Value("energy", 0, 1),),
    prerequisite="kind.Music",
)
SCORES = {"kind": {"Music": 0.9, "Speech": 0.1}, "genre": {"Jazz": 0.5}}
TRACK = {"path": "a.flac", "track": 2, "start": 60.0, "end": 245.0, "duration": 185.0, "bpm": 174.0, "scores": SCORES}
TRACK |= {"labels": {"kind": ["Music"], "genre": ["Salsa"]}, "values": {"energy": 0.754}}
TRACK |= {"own": {"genre": "file", "bpm": "correction"}}
TALK = {"path": "b.mp3", "duration": 9.0, "labels": {"kind": ["Speech"], "genre": []}, "scores": SCORES}


def test_a_table_shows_values_marks_the_owners_answers_and_says_little_of_speech():
    assert list(render([TRACK, TALK], Format.table, VOCABULARY, [])) == [
        "a.flac, track 2  (3:05, 174 BPM (yours))\n  kind    Music 90%\n  genre   Salsa (yours)\n  energy  0.75\n",
        "b.mp3  (0:09)\n  kind  Speech 10%\n",
    ]


def test_csv_has_a_column_for_each_value_and_leaves_absent_facts_empty():
    assert list(
        render([TRACK, TALK, {"path": "c", "error": "gone"}], Format.csv, VOCABULARY, ["path", "bpm", "own"])
    ) == [
        "path,bpm,own,kind,genre,energy,kind.Music,kind.Speech,genre.Jazz,error",
        "a.flac,174.0,genre;bpm,Music,Salsa,0.754,0.9,0.1,0.5,",
        "b.mp3,,,Speech,-,,0.9,0.1,0.5,",
        "c,,,,,,,,,gone",
    ]
