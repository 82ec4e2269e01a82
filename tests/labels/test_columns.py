import wave
import zipfile
from collections import Counter

import numpy as np
import pytest
from mutagen.id3 import TPE1
from mutagen.wave import WAVE
from numpy.testing import assert_allclose

from collannot_torch import CollannotError
from collannot_torch.labels import load_vocabulary, read_labels
from collannot_torch.labels.spelling import merge_spellings, spelling_key
from collannot_torch.labels.vocabulary import Value, Vocabulary
from tests.labels.test_reading import cells

RULES = """
kind: {labels: [Music, Speech], count: 1, prerequisite: Music}
genre: {labels: [Electronic, Hip-Hop, "Folk, World"], count: [1, 2], synonyms: {Hip-Hop: [rap]}}
style: {labels: [House], implies: {House: Electronic}}
vocal: {labels: [Male, Instrumental], excludes: {Instrumental: Male}}
tempo: {labels: [Slow, Fast], follows: bpm, bounds: [100]}
valence: {range: [0, 1]}
"""


def read(write, text, vocabulary=None, **options):
    declared = vocabulary and load_vocabulary(write(vocabulary, "vocabulary.yaml"))
    return read_labels(write(text), declared, check_files=False, **options)


def roles(table):
    return {column.name: column.role for column in table.columns}


@pytest.mark.parametrize(
    "text",
    [
        "id,valence,genre\na,0.25,Pop\nb,-1250.5,Pop\nc,,Pop\n",
        "id;valence;genre\na;0,25;Pop\nb;-1.250,5;Pop\nc;NA;Pop\n",
        'id,valence,genre\na,25%,Pop\nb,"−1,250.50",Pop\nc,-,Pop\n',
        "id\tvalence\tgenre\na\t2.5e-1\tPop\nb\t-1 250,5\tPop\nc\t?\tPop\n",
    ],
)
def test_a_column_of_real_numbers_is_a_continuous_target_however_they_are_written(write, text):
    table = read(write, text)
    assert (table.vocabulary.values, table.vocabulary.names) == ((Value("valence", -1250.5, 0.25),), ("genre.Pop",))
    assert_allclose(table.values[:, 0], [0.25, -1250.5, np.nan])


@pytest.mark.parametrize(
    ("heading", "columns", "role"),
    [
        ("arousal", [], "value"),
        ("class", [], "category"),
        ("x", ["x=value"], "value"),
        ("x", ["X=category"], "category"),
    ],
)
def test_whole_numbers_are_ratings_or_classes_by_their_heading_or_by_choice(write, heading, columns, role):
    assert roles(read(write, f"id,{heading}\na,1\nb,2\nc,5\n", columns=columns))[heading] == role


def test_columns_named_after_a_category_and_label_are_soft_labels(write):
    table = read(write, "id,mood.sad,mood.calm,genre\na,0.4,0.45,Pop\nb,1,,Pop\nc,0,0.5,Pop\n")
    assert table.vocabulary.names == ("mood.calm", "mood.sad", "genre.Pop")
    assert_allclose(table.targets, [[0.45, 0.4, 1], [0, 1, 1], [0.5, 0, 1]])
    assert cells(table) == ["001", "?11", "101"]


def test_a_list_outranks_the_soft_labels_beside_it(write):
    table = read(write, "id,genre,genre.Pop,genre.Rock\na,Pop,0.2,0.6\nb,Rock,0.3,0.6\nc,,0.3,0.6\n")
    assert_allclose(table.targets, [[1, 0], [0, 1], [0.3, 0.6]])


def test_stretches_of_a_file_are_rows_of_one_group(write):
    table = read(write, "id,start,end,part\na,0,12.5,intro\na,0:12.5,1:00,verse\nb,,,verse\na,0,12.5,intro\n")
    assert (table.songs, table.keys) == (("a", "a", "b"), ("a#t=0,12.5", "a#t=12.5,60", "b"))
    assert table.stretches.tolist() == [[0, 12.5], [12.5, 60], [0, np.inf]]
    assert (cells(table), table.groups.tolist()) == (["10", "01", "01"], [0, 0, 1])
    assert table.subset([1]).keys == ("a#t=12.5,60",)


@pytest.mark.parametrize("tick", ["x", "X", "✓", "yes", "1"])
def test_an_empty_cell_among_ticks_means_no(write, tick):
    table = read(write, "id,calm,country\na,@,\nb,,@\nc,?,@\n".replace("@", tick))
    assert (table.vocabulary.names, cells(table)) == (("tags.calm", "tags.country"), ["10", "01", "?1"])


EXPORTS = {
    "beets": "id,path,title,artist,albumartist,album,year,genres,label,comp,bpm,initial_key,mb_trackid,added\n"
    "1,{0}/a.mp3,A,Can,Can,L,1971,Krautrock; Rock,Spoon,0,120,Am,5e1,2020-01-01 10:00\n"
    "2,{0}/b b.mp3,B,CAN,Can,L,1972,Rock,Mute,1,98,C,7f2,2020-01-02 10:00\n",
    "player": "Name\tArtist\tAlbum\tGenres\tKind\tSize\tTime\tYear\tPlays\tMy Rating\tLocation\n"
    "A\tCan\tL\tKrautrock, Rock\tMPEG audio file\t91\t200\t1971\t3\t80\tfile://{0}/a.mp3\n"
    "B\tCan\tL\tRock\tAAC audio file\t85\t180\t1972\t\t\tfile://localhost{0}/b%20b.mp3\n",
    "tag editor": "Title;Artist Name;Track;Year;Length;Path;Filename;Genre\n"
    "A;Can;1;1971;200;{0}/;a.mp3;Krautrock\\\\Rock\nB;Can;2;1972;180;{0}/;b b.mp3;Rock\n",
}


@pytest.mark.parametrize("program", EXPORTS)
def test_of_a_library_export_only_the_descriptions_are_learnt(write, tmp_path, program):
    table = read(write, EXPORTS[program].format(tmp_path.resolve() / "music"))
    assert table.songs == tuple(str(tmp_path.resolve() / "music" / name) for name in ("a.mp3", "b b.mp3"))
    assert [name.lower() for name in table.vocabulary.names] == ["genre.krautrock", "genre.rock"]
    assert (cells(table), table.groups.tolist(), table.vocabulary.values) == (["11", "01"], [0, 0], ())


def test_the_user_chooses_columns_and_is_told_what_each_was_taken_for(write):
    text = "Piece,Who,Year,genre,mood\nx,Can,1971,Rock,calm\ny,Can,1972,Pop,sad\n"
    table = read(write, text, columns=["piece=id,who=group", "mood", "year=value"])
    assert [line.split(maxsplit=1) for line in table.describe()[1:]] == [
        ["Piece", "id"],
        ["Who", "group"],
        ["Year", "value: from 1971 to 1972"],
        ["genre", "ignored: not chosen"],
        ["mood", "category: 2 labels (calm, sad)"],
    ]
    with pytest.raises(CollannotError, match=r"no table has the chosen column 'mod' \(did you mean 'mood'\?\)"):
        read(write, text, columns=["piece=id", "mod", "genre"])


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("cp1252", "Música Española;Forró;São João;Rock ’n’ Roll"),
        ("cp1252", "fröhlich;düster;così;Røyksopp"),
        ("cp1252", "lo–fi;“live”;5 €"),
        ("cp1251", "грустный;весёлый;спокойная музыка"),
        (
            "cp932",
            "悲しい;楽しい音楽;ロック;日本のうた;静かなピアノ;元気が出る;夜に聞きたい;なつかしい気分;アニメの主題歌",
        ),
    ],
)
def test_a_code_page_of_windows_is_recognised_and_named(write, encoding, words):
    table = read_labels(write(f"id,mood\na,{words}\n", encoding=encoding))
    assert set(table.vocabulary.categories[0].labels) == set(words.split(";"))
    assert roles(table)["(text)"] == f"code page {encoding}"


def save_workbook(path, sheets):
    """Write the smallest OpenDocument spreadsheet that holds the rows."""

    def cell(value):
        if isinstance(value, str):
            return f'<table:table-cell office:value-type="string"><text:p>{value}</text:p></table:table-cell>'
        return f'<table:table-cell office:value-type="float" office:value="{value}"/>'

    def sheet(name, rows):
        body = "".join(f"<table:table-row>{''.join(map(cell, row))}</table:table-row>" for row in rows)
        return f'<table:table table:name="{name}">{body}</table:table>'

    with zipfile.ZipFile(path, "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr(
            "content.xml",
            f"<office:document-content>{''.join(map(sheet, sheets, sheets.values()))}</office:document-content>",
        )


def test_a_workbook_is_read_from_its_one_sheet_of_songs(tmp_path):
    songs = [["My ratings"], ["id", "fold", "valence", "genre"], [7, 0, 1.125, "Pop"], [8, 1, 3, "Rock"]]
    save_workbook(book := tmp_path / "book.ods", {"Notes": [["to do"]], "Songs": songs})
    table = read_labels(book)
    assert (table.songs, cells(table), table.values.tolist()) == (("7", "8"), ["10", "01"], [[1.125], [3]])
    save_workbook(book, {"Old": songs[:3], "New": songs})
    with pytest.raises(CollannotError, match=r"name one as book\.ods#Old or book\.ods#New"):
        read_labels(book)
    assert len(read_labels(f"{book}#new")) == 2


def test_folders_of_artists_are_no_labels_unless_the_user_says_so(write, tmp_path):
    for name in ("Can/Tago Mago/1.wav", "Can/Soon/2.wav", "Neu/Neu 2/3.wav"):
        write("x", f"nested/{name}")
    with pytest.raises(CollannotError, match="sorted by artist or album"):
        read_labels(tmp_path / "nested")
    table = read_labels(tmp_path / "nested", columns=["folder1", "folder2=group"])
    assert (table.vocabulary.names, len(set(table.groups))) == (("tags.Can", "tags.Neu"), 3)
    for artist in ("Can", "Neu"):
        with wave.open(str(path := write("", f"flat/{artist}/1.wav")), "wb") as file:
            file.setparams((1, 2, 8000, 0, "NONE", ""))
            file.writeframes(bytes(8000))
        (tagged := WAVE(path)).add_tags()
        tagged.tags.add(TPE1(text=artist))
        tagged.save()
    with pytest.raises(CollannotError, match="sorted by artist or album"):
        read_labels(tmp_path / "flat")


def test_spellings_of_a_word_merge_and_different_words_do_not():
    uses = Counter({"Hip-Hop": 3, "hiphop": 1, "hip hop": 2, "R&B": 2, "RnB": 1, "r and b": 1, "Forró": 2, "forro": 1})
    assert set(merge_spellings(uses).values()) == {"Hip-Hop", "R&B", "Forró"}
    words = ["C", "C#", "B", "B-", "B+", "1", "-1", "3/4", "34", "1.5", "15", "か", "が", "!", "?!"]
    assert len(set(map(spelling_key, words))) == len(words)


def test_rules_complete_the_rows_and_synonyms_name_labels(write):
    text = 'id,kind,genre,style,vocal\na,,rap,House,\nb,,"Folk, World",,Male\nc,Speech,-,,\n'
    table = read(write, text, RULES)
    assert cells(table) == ["1?1101????", "1?001010??", "010000????"]
    assert Vocabulary.from_dict(table.vocabulary.to_dict()) == table.vocabulary
    assert table.vocabulary.search("RAP") == table.vocabulary.search("genre.hiphop") == (3,)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,vocal\na,Male;Instrumental\n", "line 2: this song has both vocal.Instrumental and vocal.Male"),
        ("id,kind,genre\na,Speech,rap\n", "line 2: this song has genre.Hip-Hop, which needs kind.Music"),
        ("id,valence\na,3\n", "line 2: valence is 3, outside its range of 0 to 1"),
        ("id,tension\na,0.5\n", "has no continuous target 'tension'"),
    ],
)
def test_a_row_that_breaks_a_rule_or_range_is_refused(write, text, message):
    with pytest.raises(CollannotError, match=message):
        read(write, text, RULES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("House: Electronic", "House: Electric", r"style names 'Electric', which is no other label \(did you mean"),
        ("{House: Electronic}", "{House: [Male, Instrumental]}", "style.House can never be chosen"),
        ("{House: Electronic}", "{House: Fast}", "follows from the BPM or key"),
        ("[100]", "[100, 120]", "a bound between every two labels"),
        ("[0, 1]", "[1, 0]", "rising numbers"),
        ("[House]", "[" * 2000, "nested too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_vocabulary_whose_rules_cannot_hold_is_refused(write, old, new, message):
    with pytest.raises(CollannotError, match=message):
        load_vocabulary(write(RULES.replace(old, new), "vocabulary.yaml"))


def test_a_vocabulary_without_the_new_keys_is_stored_as_the_first_release_stored_it():
    stored = {"categories": {"genre": {"labels": ["Pop", "Rock"], "count": [1, 2]}}, "inferred": True}
    assert Vocabulary.from_dict(stored).to_dict() == stored


@pytest.mark.parametrize(
    "ids",
    [("track_0000214", "track_0000315"), ("214", "315"), ("14/214.mp3", "15/315.mp3"), ("14\\214", "./15/315.mp3")],
)
def test_features_are_found_by_track_id_or_relative_path(write, ids):
    table = read(write, "track_id,path,genre\ntrack_0000214,x/14/214.mp3,a\ntrack_0000315,x/15/315.mp3,b\n")
    assert table.find_in([*ids, "other"]) == list(ids)


def test_a_name_that_two_songs_share_finds_the_features_of_neither(write):
    table = read(write, "path,genre\nblues/01.mp3,a\njazz/01.mp3,b\njazz/02.mp3,b\n")
    assert table.find_in(["01.mp3", "02.mp3"]) == [None, None, "02.mp3"]


@pytest.mark.parametrize(("first", "last"), [("segment_start", "segment_end"), ("from", "to"), ("start", "stop_sec")])
def test_times_under_other_headings_are_not_learnt_as_ratings(first, last, tmp_path):
    (path := tmp_path / "times.csv").write_text(f"id,{first},{last},mood\na,0,5.5,calm\nb,2.5,9,sad\n")
    with pytest.raises(CollannotError, match=f"`{first}=start,{last}=end`"):
        read_labels(path)
    assert read_labels(path, columns=f"{first}=start,{last}=end").stretches.tolist() == [[0, 5.5], [2.5, 9]]
    assert read_labels(path, columns=f"{first}=value,{last}=ignore").vocabulary.value_names == (first,)


def test_a_label_is_announced_in_the_spelling_that_the_model_will_have(tmp_path):
    (path := tmp_path / "genres.csv").write_text("id,genre\na,Hip-Hop\nb,Hip-Hop\nc,hiphop\nd,Pop\n")
    assert read_labels(path).describe()[-1].endswith("2 labels (Hip-Hop, Pop)")
