"""Run collannot from a checkout with nothing but Python. What is needed is installed into `.venv`, once.

python scripts/run.py tag ~/Music    any `collannot` command
python scripts/run.py test           the tests; further arguments go to pytest
"""

import hashlib
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
ENVIRONMENT = ROOT / ".venv"
PROGRAMS = ENVIRONMENT / ("Scripts" if os.name == "nt" else "bin")
OLDEST_PYTHON = (3, 12)
EXTRAS = {r"^serve\b": "serve", r"--cluster": "ray", r"--config[= ].*\blarge\b": "backbones", r"\.onnx\b": "onnx"}
"""The extra that a command line needs if it matches the pattern."""


def extras_for(arguments: "list[str]") -> "set[str]":
    if arguments[:1] == ["test"]:
        return {"dev", *EXTRAS.values()}
    return {extra for pattern, extra in EXTRAS.items() if re.search(pattern, " ".join(arguments))}


def preferred_python() -> str:
    """That of `.python-version`, for which every extra has wheels, if it is installed. Otherwise this one."""
    return shutil.which("python" + (ROOT / ".python-version").read_text().strip()) or sys.executable


def install(extras: "set[str]") -> None:
    """Does nothing if an earlier call installed as much, from the same `pyproject.toml` in the same place."""
    record = ENVIRONMENT / "installed.txt"
    project = hashlib.sha256(os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()).hexdigest()
    installed = set(record.read_text().split()) if record.exists() else set()
    if {project, *extras} <= installed:
        return
    if project in installed:
        extras = extras | installed - {project}
    print(f"Installing into {ENVIRONMENT}. The first time, PyTorch makes this take some minutes.", file=sys.stderr)
    pip = [PROGRAMS / "python", "-m", "pip", "install", "--quiet", "--disable-pip-version-check"]
    if not installed:
        step([preferred_python(), "-m", "venv", ENVIRONMENT])
        step([*pip, "--upgrade", "pip"])
    step([*pip, "--editable", f".[{','.join(sorted(extras))}]" if extras else "."])
    record.write_text("\n".join([project, *sorted(extras)]))


def step(command: "list[str | Path]") -> None:
    """Its output goes to standard error, which leaves standard output to the results."""
    if subprocess.call(command, cwd=ROOT, stdout=sys.stderr):
        print(f"The installation failed at: {' '.join(map(str, command))}", file=sys.stderr)
        sys.exit(2)


def hand_over(program: str, arguments: "list[str]") -> None:
    """Become the program, so that signals and the exit status are its own. Windows can only wait for it."""
    command = [str(PROGRAMS / program), *arguments]
    if os.name != "nt":
        os.execv(command[0], command)
    with subprocess.Popen(command) as process:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        sys.exit(process.wait())


def main(arguments: "list[str]") -> None:
    if sys.version_info < OLDEST_PYTHON:
        sys.exit("collannot needs Python {}.{} or later, and this is {}.{}".format(*OLDEST_PYTHON, *sys.version_info))
    install(extras_for(arguments))
    if arguments[:1] == ["test"]:
        if "COLLANNOT_DATA" in os.environ:
            os.environ["COLLANNOT_DATA"] = str(Path(os.environ["COLLANNOT_DATA"]).resolve())
        os.environ.setdefault("OMP_NUM_THREADS", "1")
        os.chdir(ROOT)
        hand_over("pytest", ["--numprocesses=2", "--dist=loadfile", *arguments[1:]])
    else:
        hand_over("collannot", arguments)


if __name__ == "__main__":
    main(sys.argv[1:])
