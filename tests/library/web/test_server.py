import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import wave

import numpy as np
import pytest
from PIL import Image

from tests.library.material import CODECS, make_song
from tests.library.shelves import MODEL

httpx = pytest.importorskip("httpx")


def client_of(address):
    home, _, token = address.partition("/?token=")
    return httpx.Client(base_url=home, params={"token": token}, trust_env=False, timeout=120, verify=False)


def samples_of(response):
    return np.frombuffer(response.content, "<i2").reshape(-1, 2) / 2**15


def test_every_route_needs_the_token_and_our_own_host_and_origin(library, music, serve):
    library.tag(music)
    client = client_of(serve())
    token, port = client.params["token"], client.base_url.port
    client.params = {}
    routes = [("GET", path) for path in ("/", "/audio/1", "/cover/1", "/status")] + [("POST", "/calls/catalogue")]
    refused = [
        *(({"token": wrong}, {}) for wrong in ("", token[:-1], "é")),
        ({}, {}),
        *(
            ({"token": token}, {"Host": host})
            for host in (f"music.invalid:{port}", "127.0.0.1", f"127.0.0.1:{port}.invalid")
        ),
        *(({"token": token}, {"Origin": origin}) for origin in ("null", "http://music.invalid", "http://127.0.0.1:1")),
    ]
    for method, path in routes:
        for params, headers in refused:
            response = client.request(method, path, params=params, headers=headers, json={})
            assert (response.status_code, token in response.text) == (403, False), (path, params, headers)
        own = {"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}
        response = client.request(method, path, params={"token": token}, headers=own, json={})
        assert response.is_success
        assert response.headers["content-security-policy"] == "frame-ancestors 'none'"
    assert client_of(serve()).params["token"] != token


def test_only_the_audio_of_indexed_files_is_served(library, music, serve, tmp_path):
    library.tag(music / "0.flac")
    client = client_of(serve())
    for path in ("2", "9" * 30, "-1", "1/..%2f1.flac", str(music / "1.flac")):
        assert client.get(f"/audio/{path}").status_code == client.get(f"/cover/{path}").status_code == 404
    (tmp_path / "private.txt").write_text("private")
    Image.new("RGB", (8, 8)).save(tmp_path / "private.png")
    (music / "cover.png").symlink_to(tmp_path / "private.png")
    assert client.get("/cover/1").status_code == 204
    (music / "0.flac").unlink()
    (music / "0.flac").symlink_to(tmp_path / "private.txt")
    response = client.get("/audio/1")
    assert (response.status_code, "private" in response.text) == (400, False)


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("songs", b"[", "songs: "),
        ("songs", b'{"ids": ["/music/a.mp3"]}', "Expected `int`"),
        ("correct", b'{"corrections": [{"ids": [1], "values": {"bpm": 5}}]}', "from 20 to 999"),
        ("correct", b'{"corrections": [{"ids": [99], "values": {"bpm": 50}}]}', "no song with the number 99"),
        ("review", b'{"category": "colour", "skip": []}', "no category"),
    ],
)
def test_a_wrong_call_is_refused_with_its_cause(library, music, serve, name, body, message):
    library.tag(music / "0.flac")
    response = client_of(serve()).post(f"/calls/{name}", content=body)
    assert (response.status_code, message in response.text) == (400, True)
    assert not library.corrections()


def test_every_format_is_a_wav_file_of_which_any_range_is_the_song_at_that_time(library, serve, tmp_path):
    times = np.arange(3 * 48_000) / 48_000
    sweep = 0.5 * np.sin(2 * np.pi * (200 + 100 * times) * times)
    for ending in CODECS:
        library.tag(make_song(tmp_path / f"a{ending}", waveform=sweep))
    client = client_of(serve())
    for song in library.songs():
        whole = client.get(f"/audio/{song['file_id']}")
        with wave.open(io.BytesIO(whole.content)) as file:
            assert (file.getnchannels(), file.getframerate()) == (2, 48_000)
            assert file.getnframes() == (len(whole.content) - 44) / 4 == pytest.approx(len(sweep), abs=4800)
        first = 44 + 4 * 96_000
        part = client.get(f"/audio/{song['file_id']}", headers={"Range": f"bytes={first}-{first + 4 * 24_000 - 1}"})
        assert part.headers["content-range"] == f"bytes {first}-{first + 4 * 24_000 - 1}/{len(whole.content)}"
        pitch = 2 * abs(np.fft.rfft(samples_of(part)[:, 0] * np.hanning(24_000))).argmax()
        assert pitch == pytest.approx(200 + 200 * 2.25, abs=20), song["path"]
        if song["path"].endswith((".flac", ".wav", ".aiff")):
            for first, last in ((0, 1), (3, 46), (45, 200_001), (300_002, "")):
                part = client.get(f"/audio/{song['file_id']}", headers={"Range": f"bytes={first}-{last}"})
                assert part.content == whole.content[first : last + 1 if last else None]
    assert client.get("/audio/1", headers={"Range": "bytes=99999999-"}).status_code == 416


def test_a_track_of_a_cue_sheet_is_served_alone(album, serve):
    levels = abs(samples_of(client_of(serve()).get("/audio/2"))[11:, 0])
    assert (len(levels), levels[0], levels[-1]) == pytest.approx((480_000, 0.3, 0.5), abs=1e-3)


def test_a_cover_comes_from_the_file_or_else_from_beside_it(library, music, serve):
    mediafile = pytest.importorskip("mediafile")
    Image.new("RGB", (600, 600), "red").save(picture := io.BytesIO(), "PNG")
    file = mediafile.MediaFile(shutil.copy(music / "0.flac", music / "art.flac"))
    file.art = picture.getvalue()
    file.save()
    Image.new("RGB", (100, 100), "blue").save(music / "Folder.JPG")
    library.tag([music / "art.flac", music / "1.flac"])
    client = client_of(serve())
    for number, size, colour in ((1, 256, (255, 0, 0)), (2, 100, (0, 0, 255))):
        image = Image.open(io.BytesIO(client.get(f"/cover/{number}").content))
        assert (image.width, image.getpixel((5, 5))) == (size, pytest.approx(colour, abs=4))


def test_a_port_that_is_taken_is_named(collannot):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        status, _, messages = collannot("serve", "--port", port := taken.getsockname()[1])
    assert (status, f"cannot listen on port {port}" in messages) == (2, True)


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_commands_work_beside_the_server_and_a_kill_loses_no_confirmed_correction(collannot, music):
    psutil = pytest.importorskip("psutil")
    collannot("tag", music / "0.flac", "--model", MODEL)
    command = [sys.executable, "-m", "collannot_torch", "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            client = client_of(server.stdout.readline().strip())
            assert {connection.laddr.ip for connection in psutil.Process(server.pid).net_connections()} == {"127.0.0.1"}
            assert collannot("correct", music / "0.flac", "key=Am")[0] == 0
            assert client.post("/calls/songs", json={"ids": [1]}).json()[0]["key"] == "A minor"
            assert (
                client.post("/calls/correct", json={"corrections": [{"ids": [1], "values": {"bpm": 174}}]}).json() == 1
            )
        finally:
            server.send_signal(signal.SIGKILL)
    song = json.loads(collannot("search", "is:corrected", "--format", "jsonl")[1])
    assert (song["bpm"], song["key"]) == (174, "A minor")
