import importlib.util
import sys
from pathlib import Path

import pytest


@pytest.fixture
def script(tmp_path, monkeypatch):
    """`scripts/run.py` in an empty project. It installs nothing, and lists in `installed` what it would."""
    spec = importlib.util.spec_from_file_location("run", Path(__file__).parent.parent / "scripts/run.py")
    script = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(script)
    script.ROOT, script.ENVIRONMENT, script.installed, script.status = tmp_path, tmp_path / ".venv", [], 0
    (tmp_path / "pyproject.toml").write_text("first")
    (tmp_path / ".python-version").write_text("3.99\n")

    def call(command, **_):
        script.ENVIRONMENT.mkdir(exist_ok=True)
        if "venv" in command:
            script.python = command[0]
        if "--editable" not in command:
            return 0
        script.installed.append(command[-1])
        return script.status

    monkeypatch.setattr(script.subprocess, "call", call)
    monkeypatch.setattr(script, "hand_over", lambda *_: None)
    return script


def test_it_installs_again_only_for_a_new_extra_or_new_requirements(script):
    for arguments in ("tag", "tag music", "serve", "tag --cluster=auto", "serve --open", "search jazz"):
        script.main(arguments.split())
    (script.ROOT / "pyproject.toml").write_text("second")
    script.main(["tag"])
    assert script.installed == [".", ".[serve]", ".[ray,serve]", "."]


@pytest.mark.parametrize("present", [True, False])
def test_the_environment_has_the_projects_python_if_that_is_installed(script, tmp_path, monkeypatch, present):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "python3.99").touch(0o755 if present else 0o644)
    script.main(["tag"])
    assert script.python == (str(tmp_path / "python3.99") if present else sys.executable)


def test_a_failed_installation_stops_the_command_and_is_tried_again(script):
    script.status = 1
    with pytest.raises(SystemExit, match="2"):
        script.main(["tag"])
    script.status = 0
    script.main(["tag"])
    assert script.installed == [".", "."]
