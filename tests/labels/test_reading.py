import csv
import io
import unicodedata

import numpy as np
import pytest

from collannot_torch import Category, CollannotError, Vocabulary
from collannot_torch.labels import load_vocabulary, read_labels, reading, sheet

CLEAN = """path,artist,title,fold,genre,mood
audio/a.wav,Björk,One,0,Pop;Rock,calm
audio/b.wav,Björk,"Two, too",0,Rock,
audio/é c.wav,Can,Three,1,Jazz,-
audio/d.wav,,Four,1,Pop;Rock,calm;sad
"""
DECLARED = Vocabulary(
    (Category("Genre", ("ROCK", "Pop", "Jazz", "Ska"), 1, 2), Category("mood", ("sad", "calm"), 0, 2))
)


@pytest.fixture(autouse=True)
def audio(write):
    return [str(write("", f"audio/{name}.wav").resolve()) for name in ("a", "b", "é c", "d")]


def cells(table):
    """A row of 1, 0 and ? for each song."""
    return ["".join("?01"[state] for state in row) for row in table.known.astype(int) + table.present]


def resaved(text, **dialect):
    saved = io.StringIO()
    csv.writer(saved, **dialect).writerows(csv.reader(io.StringIO(text)))
    return saved.getvalue()


def each_line(change):
    return "".join(change(number, line) + "\n" for number, line in enumerate(CLEAN.splitlines()))


def test_a_table_gives_songs_labels_counts_groups_and_folds(write, audio):
    table = read_labels(write(CLEAN))
    assert (list(table.songs), table.is_audio, len(table)) == (audio, True, 4)
    assert table.vocabulary == Vocabulary(
        (Category("genre", ("Jazz", "Pop", "Rock"), 1, 2), Category("mood", ("calm", "sad"), 0, 2)), inferred=True
    )
    assert cells(table) == ["01110", "001??", "10000", "01111"]
    assert table.groups[0] == table.groups[1] and len(set(table.groups)) == 3
    assert table.folds.tolist() == [0, 0, 1, 1] and table.splits is None


UNTIDY = {
    "semicolons": resaved(CLEAN, delimiter=";"),
    "tabs": resaved(CLEAN, delimiter="\t"),
    "bars": resaved(CLEAN, delimiter="|"),
    "all quoted": resaved(CLEAN, quoting=csv.QUOTE_ALL),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "separator hint": "sep=;\n" + resaved(CLEAN, delimiter=";"),
    "title": 'My "labels, by path,,,\n\n' + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,,,,\n \n"),
    "comment": CLEAN + "# to do: more jazz\n",
    "stray spaces": CLEAN.replace(",", " , ").replace(";", "\xa0; "),
    "header case": CLEAN.replace("path,artist", "PATH,Artist"),
    "label case": CLEAN.replace("0,Rock", "0,ROCK").replace('Björk,"', 'BJÖRK,"'),
    "path case": CLEAN.replace("audio/a.wav", "Audio/A.WAV"),
    "Windows paths": CLEAN.replace("audio/", ".\\audio\\"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "repeated row": CLEAN + CLEAN.splitlines()[1].replace("Pop;Rock", "rock;Pop"),
    "repeated header": CLEAN + CLEAN,
    "repeated label": CLEAN.replace("Jazz", "Jazz;Jazz;"),
    "labels on lines": CLEAN.replace("calm;sad", '"calm\nsad"'),
    "commas in a cell": CLEAN.replace("calm;sad", '"calm, sad"'),
    "a Python list": CLEAN.replace("calm;sad", """\"['calm', 'sad']\""""),
    "other spellings": CLEAN.replace("0,Rock", "0,Rock.").replace("calm;sad", "cálm;sad"),
    "a spaced slash": CLEAN.replace("1,Pop;Rock", "1,Pop / Rock"),
    "other headings": CLEAN.replace("path,artist,title,fold,genre,mood", "Song,Artist Name,Name,Fold,genres,moods"),
    "a total": CLEAN + "Total,,,2,,\n",
    "a code fence": f"```csv\n{CLEAN}```\n",
    "short row": CLEAN.replace("Rock,\n", "Rock\n"),
    "NA": CLEAN.replace("Rock,\n", "Rock,NA\n"),
    "long dash": CLEAN.replace(",-", ",–"),
    "empty columns": each_line(lambda _, line: f",{line},,"),
    "closing commas": each_line(lambda number, line: line + "," * (number > 0)),
    "row numbers": each_line(lambda number, line: f"{number or ''},{line}"),
}


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        *(pytest.param(text, "utf-8", id=name) for name, text in UNTIDY.items()),
        *(pytest.param(CLEAN, encoding, id=encoding) for encoding in ("utf-8-sig", "utf-16", "utf-16-be", "cp1252")),
    ],
)
def test_an_untidy_table_equals_the_clean_one(write, text, encoding):
    clean, untidy = read_labels(write(CLEAN)), read_labels(write(text, "untidy.csv", encoding))
    assert (untidy.songs, untidy.vocabulary, cells(untidy)) == (clean.songs, clean.vocabulary, cells(clean))
    assert (untidy.groups.tolist(), untidy.folds.tolist()) == (clean.groups.tolist(), clean.folds.tolist())


def test_a_category_keeps_the_spelling_of_the_first_header_and_joins_any_other(write):
    first = write("id,Genre,Lead  Voice\na,Rock,male\nb,Jazz,-\n")
    second = write("id,GENRE,lead voice\nc,rock,Male\nd,Jazz,\n", "second.csv")
    table = read_labels([first, second])
    assert table.vocabulary.names == ("Genre.Jazz", "Genre.Rock", "Lead Voice.Male")
    assert cells(table) == ["011", "100", "011", "10?"]
    assert cells(read_labels(second, table.vocabulary)) == ["011", "10?"]
    flags = read_labels(write("id,Genre---Rock,genre---Jazz\na,1,0\nb,0,1\n"))
    assert flags.vocabulary.names == ("Genre.Jazz", "Genre.Rock")


def test_labels_and_their_spelling_do_not_depend_on_row_order(write):
    rows = ["a,x,,rock", "b,y,sad,Rock", "c,z,,Jazz"]
    first, second = (read_labels(write("\n".join(["id,artist,mood,genre", *r]))) for r in (rows, rows[::-1]))
    assert first.vocabulary == second.vocabulary
    assert (cells(first), first.groups.tolist()) == (cells(second)[::-1], second.groups.tolist()[::-1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no songs"),
        ("path,genre\n", "lists no songs"),
        ("path,genre\naudio/a.wav,\n", "holds no labels"),
        ("Song,genre\nSo What,Jazz\n", "line 1: expected a header with `path` or `id`"),
        (CLEAN.replace("b.wav", "x.wav"), r"line 3: file not found: .*x\.wav"),
        ("Title\n\n" + CLEAN.replace("One", '"O\nne"').replace("b.wav", "x.wav"), "line 6: file not found"),
        (CLEAN.replace("audio/b", "C:\\Music\\b"), "line 3: C:/Music/b.wav is on a Windows drive"),
        (CLEAN.replace("audio/b.wav", ""), "line 3: the path is empty"),
        (CLEAN.replace("calm;sad", "calm,sad"), "line 5: 7 cells under a header of 6"),
        ("id;genre;mood\na;Pop;calm\nb;Pop;Rock;\n", "line 3: 4 cells under a header of 3"),
        (CLEAN.replace("Three", '"Three'), "line 4: a quotation mark is not closed"),
        (CLEAN.replace("mood", "Genre"), "two columns are called 'Genre'"),
        (CLEAN.replace("genre", ""), "line 2: column 5 has 'Pop;Rock' but no name"),
        (CLEAN + "audio/b.wav,Björk,Two,0,Jazz,", "line 6: the same song has another genre in .*line 3"),
        (CLEAN + "audio/b.wav,Björk,Two,1,Rock,", "line 6: this song is in fold 1, and before in fold 0"),
        ("id,split,genre\na,train,Pop\nb,tset,Pop\n", "line 3: split 'tset' is not train, valid or test"),
        ("id,a,b,c\nx,0,1,1\ny,1,0,1\nz,0,0,2\n", "line 4: c is '2', not 0 or 1"),
        ("audio/a.wav\trock\naudio/b.wav\n", "line 2: expected path<TAB>tag"),
        ("id,story\n" + "".join(f"{n},tale {n}\n" for n in range(100)), "story differs for nearly every song"),
        ("id,groove\na,1\nb,2\nc,5\n", "groove holds whole numbers.*`groove=value` or `groove=category`"),
        ("id,valence\na,0.5\nb,0.7\nc,high\n", "line 4: valence is 'high', not a number"),
        ('id,valence\na,"1,250"\nb,"2,500"\n', "line 2: valence is '1,250', which may be 1250 or 1.25"),
        ("id,valence\na,0.5\na,0.7\n", "line 3: the same song has another valence"),
        ("id,mood.sad\na,0.5\nb,1.5\n", "line 3: mood.sad is '1.5', not from 0 to 1"),
        ("id,start,genre\na,0,Pop\n", "no column `end`"),
        ("id,start,end,genre\na,9,3,Pop\n", "line 2: no stretch runs from 9 s to 3 s"),
        ("id,Year\na,1999\n", "holds no labels; to learn one of Year"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_broken_table_is_refused_with_its_cause_and_line(write, text, message):
    with pytest.raises(CollannotError, match=message):
        read_labels(write(text))


def test_problems_are_listed_together_and_not_without_end(write):
    with pytest.raises(CollannotError, match=r"(?s)line 2: .*line 11: [^\n]*\nand 20 more$"):
        read_labels(write("path,genre\n" + "".join(f"{n}.wav,Pop\n" for n in range(30))))


@pytest.mark.parametrize(
    ("module", "limit"), [(sheet, "LARGEST_FILE"), (reading, "MOST_LABELS"), (reading, "MOST_CELLS")]
)
def test_a_table_past_a_limit_is_refused(write, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(CollannotError, match="limit"):
        read_labels(write(CLEAN))


def test_files_need_not_exist_when_features_stand_in_for_them(write, tmp_path):
    table = read_labels(write("path,genre\n../x/y.wav,Pop\n", "tables/labels.csv"), check_files=False)
    assert table.songs == (str((tmp_path / "x/y.wav").resolve()),)


def test_links_are_resolved(write, tmp_path, audio):
    (tmp_path / "folder").symlink_to(tmp_path / "audio")
    (tmp_path / "link.wav").symlink_to(audio[1])
    assert list(read_labels(write(f"path,genre\nfolder/a.wav,x\nlink.wav,y\n{audio[2]},z\n")).songs) == audio[:3]


def test_a_declared_vocabulary_sets_order_spelling_and_counts(write):
    table = read_labels(write(CLEAN), DECLARED)
    assert table.vocabulary == table.subset([1]).vocabulary == DECLARED
    assert cells(table) == ["110001", "1000??", "001000", "110011"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Jazz", "Jaz", r"line 4: genre 'Jaz' is not in the vocabulary \(did you mean 'Jazz'\?\)$"),
        ("mood", "moood", r"line 2: the vocabulary has no category 'moood' \(did you mean 'mood'\?\)$"),
        ("Jazz", "Jazz;Pop;Ska", "line 4: Genre takes 1 to 2 of its labels, and this song has 3"),
        ("Jazz", "-", "line 4: Genre takes 1 to 2 of its labels, and this song has 0"),
    ],
)
def test_a_row_outside_a_declared_vocabulary_is_named(write, old, new, message):
    with pytest.raises(CollannotError, match=message):
        read_labels(write(CLEAN.replace(old, new)), DECLARED)


def test_inferred_counts_reject_no_row(write):
    narrow = read_labels(write(CLEAN)).subset([1, 2]).vocabulary
    assert [(category.fewest, category.most) for category in narrow.categories] == [(1, 1), (0, 0)]
    assert len(read_labels(write(CLEAN), narrow)) == 4


@pytest.mark.parametrize(
    "text",
    [
        "audio/a.wav\trock\naudio/b.wav\tid\naudio/a.wav\thip hop\n",
        "path,tag\naudio/a.wav,rock\naudio/b.wav,id\naudio/a.wav,hip hop\n",
    ],
    ids=["MIREX", "with a header"],
)
def test_a_line_per_tag_gathers_each_songs_tags(write, audio, text):
    table = read_labels(write(text))
    assert (list(table.songs), cells(table)) == (audio[:2], ["101", "010"])
    assert table.vocabulary.categories[0].labels == ("hip hop", "id", "rock")


def test_tags_find_their_categories_in_a_declared_vocabulary(write):
    vocabulary = load_vocabulary("duan2008")
    table = read_labels(write("a\tjazz\na\trhythm.weak\nb\tSax\n"), vocabulary)
    assert not table.is_audio
    assert np.array(vocabulary.names)[table.present[0]].tolist() == ["genre.Jazz", "rhythm.Weak"]
    with pytest.raises(CollannotError, match=r"write arousal\.Weak or rhythm\.Weak"):
        read_labels(write("a\tweak\n"), vocabulary)


def test_magnatagatune_columns_are_tags_and_a_blank_is_unknown(write, audio):
    text = '"clip_id"\t"no voice"\t"rock"\t"never"\t"mp3_path"\n2\t1\t\t0\taudio/a.wav\n6\t0.0\tTRUE\t0\taudio/b.wav\n'
    table = read_labels(write(text))
    assert (list(table.songs), cells(table)) == (audio[:2], ["1?", "01"])
    assert table.vocabulary.names == ("tags.no voice", "tags.rock")


def test_0_and_1_are_labels_among_ordinary_categories(write):
    assert read_labels(write("id,genre,live\na,Pop,0\nb,Pop,1\n")).vocabulary.names == ("genre.Pop", "live.0", "live.1")


def test_jamendo_tags_bring_their_categories_and_an_absent_one_is_negative(write):
    header = "TRACK_ID\tARTIST_ID\tALBUM_ID\tPATH\tDURATION\tTAGS\n"
    rows = "t1\ta1\tb1\taudio/a.wav\t9.1\tgenre---pop\tgenre---rock\tmood/theme---sad\n"
    table = read_labels(write(header + rows + "t2\ta1\tb2\taudio/b.wav\t8.2\tgenre---pop\n"))
    assert table.vocabulary.names == ("genre.pop", "genre.rock", "mood/theme.sad")
    assert (cells(table), table.groups.tolist()) == (["111", "100"], [0, 0])


def test_a_folder_per_label_is_a_table(write, tmp_path):
    for name in ("blues/1.wav", "blues/live/2.mp3", "jazz/3.flac", "jazz/notes.txt"):
        write("x", f"genres/{name}")
    table = read_labels(tmp_path / "genres")
    assert table.vocabulary.categories == (Category("tags", ("blues", "jazz"), 1, 1),)
    assert cells(table) == ["10", "10", "01"]
    with pytest.raises(CollannotError, match="needs a subfolder of audio for each"):
        read_labels(tmp_path / "genres/jazz")


def test_each_of_several_tables_speaks_only_of_the_labels_that_it_uses(write):
    first = write("id,split,genre\na,Test,Pop\nb,validation,Rock\n", "first.csv")
    second = write("id,mood,genre\nc,sad,Jazz\nd,-,rock\na,sad,\n", "second.csv")
    table = read_labels([first, second])
    assert table.vocabulary.names == ("genre.Jazz", "genre.Pop", "genre.Rock", "mood.sad")
    assert cells(table) == ["?101", "?01?", "1?01", "0?10"]
    assert table.splits.tolist() == ["test", "valid", "train", "train"]
    with pytest.raises(CollannotError, match="by path, or by id"):
        read_labels([first, write(CLEAN)])


def test_a_subset_without_unused_labels_equals_a_table_of_its_rows(write):
    part = read_labels(write(CLEAN)).subset([1, 2])
    part = part.with_labels(part.present.any(0))
    alone = read_labels(write("".join(np.array(CLEAN.splitlines(keepends=True))[[0, 2, 3]])))
    assert (part.songs, part.vocabulary, cells(part)) == (alone.songs, alone.vocabulary, cells(alone))
    assert part.groups.tolist() == alone.groups.tolist()


def test_jamendo_is_read_whole(data):
    table = read_labels(data / "jamendo/labels.csv")
    assert len(table) == 55525
    assert [len(category.labels) for category in table.vocabulary.categories] == [87, 40, 56]
