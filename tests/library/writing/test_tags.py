"""What ends up in each format. TagLib, mediafile and FFmpeg are the judges."""

import re
import shutil
import struct

import av
import mediafile
import mutagen
import pytest
from mutagen.ogg import OggPage

from collannot_torch.audio.identity import identify
from collannot_torch.library.writing.journal import Journal
from tests.library.material import annotation_of, make_song
from tests.library.writing.tagged_files import (
    ART,
    ape,
    bare,
    by_ffmpeg,
    by_ffprobe,
    by_mediafile,
    by_mutagen,
    by_taglib,
    combinations,
    flac,
    frame,
    id3,
    id3v1,
    info,
    wav,
)

NAMES = {"genre": "genres?", "mood": "mood|tmoo", "bpm": "t?bpm|tbp|tempo", "key": "t?key|tke|initial_?key"}
OURS = {"genre": "Jazz", "mood": "Calm", "bpm": "120", "key": "F#m"}
NO_VALUES = ("Other", "Unknown", "0", "0.00", "Allegro")


def said(views, field):
    """Each reader's first value under any of a field's names."""
    values = (value for view in views for name, value in view.items() if re.fullmatch(NAMES[field], name))
    return {value.split(";")[0] for value in values if value not in NO_VALUES}


def others(view):
    return {name: value for name, value in view.items() if not re.fullmatch("|".join(NAMES.values()), name)}


def song_with(folder, data, name="song"):
    (path := folder / name).write_bytes(data)
    return path


def check_writing(library, song, readers, overwrite):
    original, identity, before = song.read_bytes(), identify(song), [read(song) for read in readers]
    [edit] = library.write([annotation_of(song)], overwrite=overwrite)
    assert edit.error is None
    after = [read(song) for read in readers]
    for old, new in zip(before, after, strict=True):
        assert others(old).items() <= others(new).items()
    for field, ours in OURS.items():
        is_in_ape = b"APETAGEX" in original and field in ("genre", "bpm")  # Other players show what these three hide.
        if overwrite or not (said(before, field) or is_in_ape):
            assert said(after, field) == said(after[:1], field) == {ours}
        else:
            assert ours not in said(after, field)
            assert all(said([old], field) <= said([new], field) for old, new in zip(before, after, strict=True))
    assert after[0]["collannot_instrument"] == "Piano"
    assert identify(song) == identity
    assert not library.write([annotation_of(song)], overwrite=overwrite)[0].changes
    assert library.undo()[0].error is None
    assert song.read_bytes() == original


@pytest.mark.parametrize("name", combinations())
def test_no_reader_loses_a_value_or_meets_a_rival_and_undo_gives_the_bytes_back(library, tmp_path, name):
    song = song_with(tmp_path, combinations()[name], name)
    for overwrite in (False, True):
        check_writing(library, song, [by_taglib, by_mediafile, by_ffmpeg], overwrite)


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffprobe")
@pytest.mark.parametrize("name", list(combinations())[::16])
def test_ffprobe_agrees(library, tmp_path, name):
    check_writing(library, song_with(tmp_path, combinations()[name], name), [by_taglib, by_ffprobe], overwrite=True)


@pytest.mark.parametrize("name", [name for name in combinations() if not re.search("art.ape|fragments", name)][1::3])
def test_after_another_program_has_saved_the_file_undo_restores_every_field(library, tmp_path, name):
    song, readers = song_with(tmp_path, combinations()[name], name), [by_taglib, by_mediafile, by_ffmpeg]
    before = [read(song) for read in readers]
    library.write([annotation_of(song)], overwrite=True)
    file = mediafile.MediaFile(song)
    file.title = "Retitled"
    file.save()
    [edit] = library.undo()
    after = [read(song) for read in readers]
    assert (edit.error, edit.note, after[0]["title"]) == (None, None, "Retitled")
    assert {field: said(after, field) for field in OURS} == {field: said(before, field) for field in OURS}
    assert "collannot_instrument" not in after[0]


@pytest.mark.parametrize(("version", "shown"), [(2, ["Calm; Süß"]), (3, ["Calm; Süß"]), (4, ["Calm", "Süß"])])
def test_id3_keeps_its_version_and_only_version_4_gets_lists(library, tmp_path, version, shown):
    song = song_with(tmp_path, id3(version, frame(version, "TT2" if version == 2 else "TIT2", "Title")) + bare(".mp3"))
    library.write([annotation_of(song)])
    tags = mutagen.id3.ID3(song)
    assert tags.version == (2, version, 0)
    assert tags["TMOO" if version == 4 else "TXXX:MOOD"].text == shown


ODD_FRAMES = [
    frame(3, "TDRC", "12/05/1970"),
    frame(3, "USLT", "engMy lyrics"),
    frame(3, "POPM", b"me\0\x80"),
    frame(3, "POPM", b"me\0\x10"),
    frame(3, "GEOB", b"\7type\0\0Markers\0data"),
    frame(3, "TCOP", b""),
    frame(3, "TPE1", b"\3Bj\xf6rk"),
    frame(3, "XABC", b"mine"),
    b"\xe9\1no frame at all",
]


def test_frames_and_comments_that_cannot_be_parsed_keep_their_bytes(library, tmp_path):
    mp3 = song_with(tmp_path, id3(3, *ODD_FRAMES) + bare(".mp3"), "a.mp3")
    other = song_with(tmp_path, flac(b"ARTIST=Bj\xf6rk", b"no equals sign"), "a.flac")
    assert all(edit.changes for edit in library.write([annotation_of(mp3), annotation_of(other)]))
    assert b"".join(ODD_FRAMES) in mp3.read_bytes()
    assert b"ARTIST=Bj\xf6rk\x0e\0\0\0no equals sign" in other.read_bytes()
    assert by_taglib(mp3)["genre"] == by_taglib(other)["genre"] == "Jazz"


@pytest.mark.parametrize("name", [name for name in combinations() if "fragments" in name])
def test_the_tables_of_a_fragmented_m4a_still_point_at_its_fragments(library, tmp_path, name):
    song = song_with(tmp_path, combinations()[name], name)
    assert library.write([annotation_of(song)])[0].changes
    data = song.read_bytes()
    table = data.index(b"tfra") + 16
    entries = list(struct.iter_unpack(">QQ3x", data[table + 4 :][: 19 * int.from_bytes(data[table : table + 4])]))
    assert len(entries) > 3
    assert {data[offset + 4 : offset + 8] for _, offset in entries} == {b"moof"}


def test_ogg_pages_keep_their_order_and_checksums_when_the_comments_need_another(library, tmp_path):
    song = make_song(tmp_path / "song.opus", tags={"lyrics": "a" * 64_900})
    pages = song.read_bytes().count(b"OggS")
    library.write([annotation_of(song)])
    with song.open("rb") as file:
        written = [OggPage(file) for _ in range(pages + 1)]
    assert [page.sequence for page in written] == list(range(pages + 1))
    assert b"".join(page.write() for page in written) == song.read_bytes()


def test_flac_in_ogg_is_written(library, tmp_path):
    with av.open(make_song(tmp_path / "a.flac")) as source, av.open(song := tmp_path / "a.oga", "w") as target:
        stream = target.add_stream_from_template(source.streams.audio[0])
        for packet in (packet for packet in source.demux() if packet.size):
            packet.stream = stream
            target.mux(packet)
    check_writing(library, song, [by_taglib, by_ffmpeg], overwrite=False)


def test_the_record_of_a_write_does_not_hold_the_cover_art(library, tmp_path):
    songs = [song_with(tmp_path, combinations()[name], name) for name in ("art.ogg", "only-art+none.mp3", "art.flac")]
    assert all(edit.changes for edit in library.write(map(annotation_of, songs)))
    assert max(size for (size,) in library.index.journal.read("SELECT length(patch) FROM writes")) < len(ART) / 10


WESTERN = """Jóga, Mañana, ESPAÑA, ¿Qué?, Crème brûlée, Mylène, Tête à tête, Cœur, Où, Naïve, Non è vero, Così, Però,
    Coração, Canções, Você, Søren, Kærlighed, Größe, Don\u2019t, Rock \u2019n\u2019 Roll, © 1999"""
OTHER_CODE_PAGES = {
    "cp1250": "Dvořák, Večer, Kočka, Řeka, Země, Domů, Píseň, Proč, Teď, Łódź, Będę, Dzień, Być, Noć, Seară, Idő, Tűz",
    "cp1251": "Песня, Би-2, Я, DJ Грув",
    "cp1254": "Aşk, Dağ",
    "cp932": "さくら, 天, 春",
    "gbk": "爱, 月亮",
    "utf-8": "Jóga",
}


def test_western_letters_in_an_old_tag_keep_their_bytes_and_every_reader_shows_them_as_before(library, tmp_path):
    for title in re.split(r",\s+", WESTERN):
        data = title.encode("cp1252")
        mp3 = song_with(tmp_path, bare(".mp3") + id3v1(data), f"{data.hex()}.mp3")
        other = song_with(tmp_path, wav(info(INAM=data)), f"{data.hex()}.wav")
        before = by_taglib(mp3)["title"], by_mediafile(mp3)["title"]
        assert [edit.error for edit in library.write(map(annotation_of, [mp3, other]))] == [None] * 2
        for song in (mp3, other):
            assert (by_taglib(song)["title"], by_mediafile(song)["title"]) == before
            assert frame(4, "TIT2", b"\0" + data) in song.read_bytes()
            assert library.index.journal.own_tags(song, identify(song))["title"] == title


@pytest.mark.parametrize("code_page", OTHER_CODE_PAGES)
def test_an_old_tag_in_another_code_page_is_not_copied(library, tmp_path, code_page):
    for title in OTHER_CODE_PAGES[code_page].split(", "):
        song = song_with(tmp_path, bare(".mp3") + id3v1(title.encode(code_page)), "a.mp3")
        assert "unknown code page" in library.write([annotation_of(song)])[0].error


@pytest.mark.parametrize("value", ["Рок".encode("cp1251"), "★★★".encode(), "😀".encode(), b":)", b"808"])
def test_a_value_without_letters_is_no_placeholder(library, tmp_path, value):
    songs = [
        song_with(tmp_path, flac(b"GENRE=" + value), "a.flac"),
        song_with(tmp_path, id3(4, TCON=b"\3" + value) + bare(".mp3"), "a.mp3"),
    ]
    assert [[change.field for change in edit.changes] for edit in library.write(map(annotation_of, songs))] == [
        ["mood", "COLLANNOT_INSTRUMENT", "bpm", "key"]
    ] * 2


def test_the_format_is_told_from_the_content(library, tmp_path):
    song = song_with(tmp_path, bare(".m4a"), "song.mp3")
    library.write([annotation_of(song)])
    assert song.read_bytes()[4:8] == b"ftyp"
    assert by_ffmpeg(song)["genre"] == "Jazz"


REFUSED = {
    "Russian ID3v1": (lambda: bare(".mp3") + id3v1("Песня".encode("cp1251")), "ID3v1 tag is in an unknown code page"),
    "Japanese INFO": (lambda: wav(info(INAM="さくら".encode("cp932"))), "INFO tag is in an unknown code page"),
    "art in APEv2": (lambda: bare(".mp3") + ape(Title=b"Title", Cover=ART), "hide `Cover`"),
    "rival titles": (lambda: bare(".mp3") + ape(Title=b"Another") + id3v1(), "hide its title"),
    "hidden frame": (lambda: id3(3, b"\1junk", TCON="Salsa") + bare(".mp3"), "damaged frame"),
    "WAV cut short": (lambda: wav()[:-20_000], "cut short"),
    "RF64": (lambda: bare(".wav", rf64="always"), "RF64"),
    "QuickTime keys": (lambda: bare(".m4a", movflags="use_metadata_tags"), "QuickTime"),
    "WMA": (lambda: bare(".wma"), "only to MP3"),
}


@pytest.mark.parametrize("kind", REFUSED)
def test_a_file_that_cannot_be_kept_whole_is_refused_with_the_cause(library, tmp_path, kind):
    make, cause = REFUSED[kind]
    (folder := tmp_path / "music").mkdir()
    song = song_with(folder, original := make())
    assert cause in library.write([annotation_of(song)])[0].error
    assert song.read_bytes() == original
    assert list(folder.iterdir()) == [song]


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (
            lambda: id3(3, TCON="(17)(4)Britpop", TBPM="91,5") + bare(".mp3"),
            {"genre": "Rock;Disco;Britpop", "bpm": 91.5},
        ),
        (lambda: id3(4, TCON="Other", TBPM="0.00", TKEY="-", TPE1="Unknown Artist") + bare(".mp3"), {}),
        (
            lambda: bare(".mp3") + id3v1(b"J\xf3ga"),
            {"title": "Jóga", "artist": "Artist", "year": 1997, "genre": "Metal"},
        ),
        (lambda: flac(b"Album Artist=Various", b"MOOD=Calm; Sad"), {"album_artist": "Various", "mood": "Calm;Sad"}),
        (lambda: flac(b"TEMPO=Allegro", b"KEY=" + b"ey" * 30, b"Initial Key=8A"), {"key": "8A"}),
        (lambda: by_mutagen(bare(".m4a"), tmpo=[91], aART="Various"), {"album_artist": "Various", "bpm": 91}),
        (
            lambda: by_mutagen(bare(".wma"), **{"WM/Genre": "Ska", "WM/BeatsPerMinute": "91"}),
            {"genre": "Ska", "bpm": 91},
        ),
        (
            lambda: flac(b"ALBUM=Unknown Pleasures", b"ARTIST=One", b"ARTIST=Two", b"BPM (beats per minute)=91"),
            {"album": "Unknown Pleasures", "artist": "One; Two", "bpm": 91},
        ),
        (lambda: b"not audio", {}),
    ],
)
def test_own_tags_are_read_under_every_usual_name_and_placeholders_are_empty(tmp_path, make, expected):
    assert Journal(tmp_path / "index.sqlite").own_tags(song_with(tmp_path, make()), b"song") == expected
    assert [path.name for path in tmp_path.iterdir()] == ["song"]
