import shutil

import numpy as np
import pytest

from tests.library.material import VOCABULARY, put_song

OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
    executable = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs chromium on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[*OFFLINE, "--disable-gpu"])


@pytest.fixture(scope="module")
def tab(browser):
    return browser.new_page()


@pytest.fixture
def visit(tab):
    """Opens a page. The test fails if it throws, breaks its security policy or asks for more than local files."""
    faults = []
    listeners = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda message: "Security Policy" in message.text and faults.append(message.text),
        "request": lambda request: request.url.startswith("file:") or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def visit(path, width=1280):
        tab.set_viewport_size({"width": width, "height": 800})
        tab.goto(path.as_uri())
        return tab

    yield visit
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture
def add(library, tmp_path):
    """Indexes a file, empty unless it exists, with random scores. Labels over 0.5 are chosen."""
    random = np.random.default_rng(0)

    def add(name, vocabulary=VOCABULARY, credits=None, **facts):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
        scores = {c.name: {label: random.random(dtype="f4") for label in c.labels} for c in vocabulary.categories}
        labels = {category: [label for label in own if own[label] > 0.5] for category, own in scores.items()}
        song = {"path": str(path), "labels": labels, "scores": scores, "duration": 60.0, **facts}
        model = library.index.add_model("model", tmp_path / "model", vocabulary)
        put_song(library.index, model, path, song, credits)
        return song

    return add


@pytest.fixture
def report(library, tmp_path):
    def report(name="report.html"):
        library.report(tmp_path / name)
        return tmp_path / name

    return report
