"""Files with every kind of tag block, built by hand or by mutagen, and the three readers that judge them."""

import json
import subprocess
import zlib
from base64 import b64encode
from functools import cache
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import mediafile
import mutagen
import numpy as np
import taglib
from mutagen.flac import Picture
from mutagen.mp4 import MP4Cover

from tests.library.material import make_song

ART = b"\x89PNG\r\n\x1a\n" + np.random.default_rng(0).bytes(90_000)
FRAGMENTS = {"frag_duration": "100000"}


@cache
def bare(ending, pitch=440, **options):
    with TemporaryDirectory() as folder:
        options = {"fflags": "+bitexact"} | options | ({"id3v2_version": "0"} if ending == ".mp3" else {})
        return make_song(Path(folder) / f"song{ending}", pitch, options=options).read_bytes()


def seven_bits(number):
    return bytes(number >> shift & 127 for shift in (21, 14, 7, 0))


def frame(version, name, data, flags=0):
    data = b"\0" + data.encode("latin-1") if isinstance(data, str) else data
    if version == 2:
        return name.encode() + len(data).to_bytes(3) + data
    return name.encode() + (seven_bits(len(data)) if version == 4 else len(data).to_bytes(4)) + flags.to_bytes(2) + data


def id3(version, *raw, flags=0, padding=0, **frames):
    body = b"".join([*raw, *(frame(version, name, data) for name, data in frames.items()), bytes(padding)])
    body = body.replace(b"\xff", b"\xff\0") if flags & 0x80 else body
    header = bytes([version, 0, flags]) + seven_bits(len(body))
    return b"ID3" + header + body + (b"3DI" + header if flags & 0x10 else b"")


def id3v1(title=b"Title", genre=9):
    return (
        b"TAG" + title.ljust(30, b"\0") + b"Artist".ljust(60, b"\0") + b"1997Note".ljust(33, b"\0") + bytes([5, genre])
    )


def ape(**items):
    body = b"".join(
        len(value).to_bytes(4, "little") + bytes([2 * (value == ART), 0, 0, 0]) + name.encode() + b"\0" + value
        for name, value in items.items()
    )
    sizes = b"".join(number.to_bytes(4, "little") for number in (2000, len(body) + 32, len(items)))
    return b"APETAGEX" + sizes + b"\0\0\0\xa0" + bytes(8) + body + b"APETAGEX" + sizes + b"\0\0\0\x80" + bytes(8)


def chunk(name, data, order="little"):
    return name + len(data).to_bytes(4, order) + data + bytes(len(data) % 2)


def info(**texts):
    return chunk(b"LIST", b"INFO" + b"".join(chunk(name.encode(), text + b"\0") for name, text in texts.items()))


def wav(before=b"", after=b""):
    start = (data := bare(".wav")).index(b"data")
    return chunk(b"RIFF", data[8:start] + before + data[start:] + after)


def flac(*comments):
    """With no comments, the file has no block for them."""
    data, sized = bare(".flac"), [len(text).to_bytes(4, "little") + text for text in comments]
    block = bytes(4) + len(sized).to_bytes(4, "little") + b"".join(sized)
    blocks = b"\0" + data[5:42] + b"\x84" + len(block).to_bytes(3) + block if comments else b"\x80" + data[5:42]
    return b"fLaC" + blocks + data[data.index(b"\xff\xf8", 42) :]


def by_mutagen(data, **tags):
    with TemporaryDirectory() as folder:
        (path := Path(folder) / "song").write_bytes(data)
        file = mutagen.File(path)
        file.update(tags)
        file.save(padding=lambda _: 0)
        return path.read_bytes()


def picture():
    art = Picture()
    art.mime, art.data = "image/png", ART
    return b64encode(art.write()).decode()


def without_user_data(data):
    return data.replace(b"udta", b"free")


@cache
def combinations():
    """The bytes of each file, by a name that says what it holds."""
    cover = b"\0image/png\0\3\0" + ART
    heads = {
        "none": b"",
        "empty": id3(4, padding=64),
        "v2.2": id3(2, TT2="Title", TCO="(9)"),
        "v2.3": id3(3, TIT2="Title", TPE1="Björk", TYER="1997", TCON="(9)", TBPM="0.00", padding=500),
        "v2.3-unsynchronised": id3(3, flags=0x80, TIT2="Title", APIC=cover),
        "v2.3-compressed": id3(3, frame(3, "TCON", (6).to_bytes(4) + zlib.compress(b"\0Metal"), 0x80), TIT2="Title"),
        "v2.4-footer": id3(4, flags=0x10, TIT2="Title", TCON="Metal\0Punk", TKEY="Am"),
        "v2.4-plain-sizes": id3(4, frame(3, "COMM", "eng\0" + "long " * 60), TIT2="Title", TBPM="91", padding=20),
        "v2.4-other-names": id3(4, frame(4, "TXXX", "Tempo\x0091"), frame(4, "TXXX", "MOOD\0Sad"), TXXX="KEY\0Am"),
        "only-art": id3(3, APIC=cover),
        "stacked": id3(3, TIT2="Title") + id3(4, TALB="Album", TCON="Metal", TBPM="91"),
        "stacked-under-empty": id3(4, padding=10) + id3(3, TIT2="Title", TCON="Metal"),
    }
    items = ape(Title=b"Title", Artist=b"Artist", Genre=b"Metal", BPM=b"91", REPLAYGAIN_TRACK_GAIN=b"-3.00 dB")
    tails = {"none": b"", "v1-other": id3v1(genre=12), "ape-v1": items + id3v1()}
    files = {f"{a}+{b}.mp3": heads[a] + bare(".mp3") + tails[b] for a, b in product(heads, tails)}
    files |= {"v1.mp3": bare(".mp3") + id3v1(), "ape.mp3": bare(".mp3") + items}
    files["appended.mp3"] = id3(4, TIT2="Title") + bare(".mp3") + id3(4, flags=0x10, TMOO="Unknown") + id3v1()

    texts = {"INAM": b"Title", "IART": "Björk".encode(), "IPRD": b"Album", "ICMT": b"Note", "ICRD": b"1997"}
    lists = {"none": b"", "info": info(**texts, IPRT=b"5", ISFT=b"Lavf"), "info-genre": info(**texts, IGNR=b"Dub")}
    for a, b in product(lists, ("none", "empty", "v2.3", "v2.4-other-names")):
        tag = heads[b] and chunk(b"id3 ", heads[b])
        files[f"{a}+{b}.wav"] = wav(lists[a], chunk(b"odd ", b"abc") + tag)
        files[f"{b}+{a}.wav"] = wav(tag, lists[a])
    for name in ("none", "v2.3"):
        tag = heads[name] and chunk(b"ID3 ", heads[name], "big")
        credits = chunk(b"NAME", b"Title", "big") + chunk(b"(c) ", b"Label", "big")
        files[f"{name}.aiff"] = chunk(b"FORM", bare(".aiff")[8:] + credits + tag, "big")

    comments = {
        "none": {},
        "usual": {"title": "Jóga", "artist": ["One", "Two"], "genre": "Metal", "BPM": "91"},
        "other-names": {"TEMPO": "91", "KEY": "Am", "Genre": "Unknown"},
        "art": {"METADATA_BLOCK_PICTURE": picture(), "TEMPO": "Allegro"},
    }
    for name, tags in comments.items():
        files |= {f"{name}{ending}": by_mutagen(bare(ending), **tags) for ending in (".flac", ".ogg", ".opus")}
    for (name, data), head, tail in product(
        {"bare": flac(), "usual": files["usual.flac"]}.items(), ("none", "v2.3"), "01"
    ):
        files[f"{head}+{name}+{tail}.flac"] = heads[head] + data + id3v1() * int(tail)

    free_form = {f"----:com.apple.iTunes:{name}": value for name, value in {"BPM": b"91", "KEY": b"Am"}.items()}
    layouts = {
        "plain": bare(".m4a"),
        "index-first": bare(".m4a", movflags="faststart"),
        "fragments": bare(".m4a", movflags="frag_keyframe+empty_moov", **FRAGMENTS),
        "relative-fragments": bare(".m4a", movflags="frag_keyframe+empty_moov+default_base_moof", **FRAGMENTS),
    }
    for name, data in layouts.items():
        files |= {f"{name}.m4a": data, f"{name}-untagged.m4a": without_user_data(data)}
    for name in ("plain", "index-first"):
        usual = {"©nam": "Jóga", "©gen": "Metal", "tmpo": [0], "covr": [MP4Cover(ART, MP4Cover.FORMAT_PNG)]}
        files[f"{name}-usual.m4a"] = by_mutagen(layouts[name], **usual)
        files[f"{name}-free-form.m4a"] = by_mutagen(layouts[name], **free_form)
    lettered = by_mutagen(layouts["plain"], **{"©gen": "\0\n"})
    files["numbered-genre.m4a"] = lettered.replace(b"\xa9gen\0\0\0\x12data\0\0\0\1", b"gnre\0\0\0\x12data\0\0\0\0")
    return files


def by_taglib(path):
    with taglib.File(path) as file:
        return {name.lower(): "; ".join(values) for name, values in file.tags.items()}


def by_mediafile(path):
    file = mediafile.MediaFile(path)
    shown = {name: getattr(file, name) for name in file.fields() if name not in ("genre", "images", "art")}
    shown |= {"genres": "; ".join(file.genres or []), "art": file.art and zlib.crc32(file.art)}
    return {name: str(value) for name, value in shown.items() if value}


def by_ffmpeg(path):
    with av.open(path) as container:
        return {
            name.lower(): value for name, value in (container.metadata | container.streams.audio[0].metadata).items()
        }


def by_ffprobe(path):
    command = [
        "ffprobe",
        "-v",
        "quiet",
        "-select_streams",
        "a",
        "-show_entries",
        "format_tags:stream_tags",
        "-of",
        "json",
    ]
    shown = json.loads(subprocess.run([*command, path], capture_output=True, check=True).stdout)
    tags = shown["format"].get("tags", {}) | shown["streams"][0].get("tags", {})
    return {name.lower(): value for name, value in tags.items()}
