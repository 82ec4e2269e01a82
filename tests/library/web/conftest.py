import shutil
from threading import Thread

import numpy as np
import pytest

from tests.library.material import make_song
from tests.library.shelves import shelve

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
THRIFTY = ["--disable-gpu", "--disable-software-rasterizer", "--mute-audio"]
SECONDS = 60


@pytest.fixture(scope="package")
def tabs():
    """Gives a tab for a width. One browser serves all tests, and a phone's tab takes touches."""
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=[*OFFLINE, *THRIFTY])
        opened = {}

        def tab(width):
            if (is_phone := width < 500) not in opened:
                opened[is_phone] = browser.new_page(has_touch=is_phone, is_mobile=is_phone)
            opened[is_phone].set_viewport_size({"width": width, "height": 780})
            return opened[is_phone]

        yield tab
        browser.close()


@pytest.fixture
def serve():
    """Starts a server on the test's index, and gives its address."""
    server = pytest.importorskip("collannot_torch.library.web.server", reason="needs the serve extra")
    running = []

    def serve(model=None):
        app = server.Server(model=model, port=0)
        running.append((app, Thread(target=app.run)))
        running[-1][1].start()
        return app.address

    yield serve
    for app, thread in running:
        app.stop()
        thread.join()


@pytest.fixture
def visit(tabs, serve):
    """Opens an address. The test fails if the page throws, breaks its security policy or asks any other place."""
    faults, watched = [], []

    def visit(address, width=1280):
        tab, home = tabs(width), (address.partition("?")[0], "file:", "blob:")
        listeners = {
            "pageerror": lambda error: error.name == "Error" or faults.append(error.stack),
            "console": lambda message: "Security Policy" in message.text and faults.append(message.text),
            "request": lambda request: request.url.startswith(home) or faults.append(request.url),
        }
        for event, listener in listeners.items():
            tab.on(event, listener)
        watched.append((tab, listeners))
        tab.goto(address)
        return tab

    yield visit
    for tab, listeners in watched:
        for event, listener in listeners.items():
            tab.remove_listener(event, listener)
        tab.goto("about:blank")
    assert not faults


@pytest.fixture
def report(library, tmp_path):
    """Writes a report, and gives its address."""

    def report(name="report.html"):
        library.report(tmp_path / name)
        return (tmp_path / name).as_uri()

    return report


@pytest.fixture(scope="package")
def sound(tmp_path_factory):
    """A minute of silence, which outlasts a test."""
    return make_song(tmp_path_factory.mktemp("sound") / "a.flac", waveform=np.zeros(SECONDS * 48_000)).read_bytes()


@pytest.fixture
def add(library, tmp_path, sound):
    """Indexes songs as `shelve` does, with files that play."""

    def add(songs, vocabulary=None):
        for song in songs:
            path = tmp_path / song["path"].lstrip("/")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(sound)
        shelve(library, tmp_path.resolve(), [song | {"duration": SECONDS} for song in songs], vocabulary)

    return add


@pytest.fixture
def album(library, tmp_path):
    """One file whose level rises steadily, and whose cue sheet begins tracks at 0, 10 and 20 s. It is tagged."""
    path = make_song(
        tmp_path / "album/album.flac",
        waveform=np.linspace(0.1, 0.9, 40 * 48_000) * np.resize([1, 1, 1, 1, -1, -1, -1, -1], 40 * 48_000),
    )
    tracks = (
        f'TRACK {n + 1} AUDIO\nTITLE "{title}"\nINDEX 01 00:{n}0:00\n'
        for n, title in enumerate(["One", "Two", "Three"])
    )
    path.with_suffix(".cue").write_text(f'FILE "album.flac" WAVE\n{"".join(tracks)}')
    library.tag(path)
    return path
