"""The script's choice of launcher, with stand-ins that print how they were called."""

import os
import subprocess
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "scripts" / "train_gpu.sh"
TRAIN = "|-m|collannot_torch|train|my labels.csv|"
SRUN = "srun|--job-name|collannot|--kill-on-bad-exit|--ntasks|8|--ntasks-per-node|4|--cpus-per-task|8|python"


def call(folder, **variables):
    for name in ("python", "torchrun", "srun"):
        (folder / name).write_text(f"#!/bin/sh\nprintf '%s|' {name} \"$@\"\n")
        (folder / name).chmod(0o755)
    environment = {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}", **variables}
    return subprocess.run([SCRIPT, "my labels.csv"], env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("variables", "launcher"),
    [
        ({"PROCESSES": "1"}, "python"),
        ({"PROCESSES": "4"}, "torchrun|--standalone|--nproc-per-node|4"),
        ({"PROCESSES": "4", "SLURM_JOB_NUM_NODES": "2", "SLURM_CPUS_ON_NODE": "32"}, SRUN),
    ],
)
def test_the_launcher_follows_the_gpus_and_the_nodes(tmp_path, variables, launcher):
    assert call(tmp_path, **variables).stdout == launcher + TRAIN


def test_without_a_gpu_it_says_so(tmp_path):
    result = call(tmp_path, PROCESSES="0")
    assert (result.returncode, result.stdout) == (2, "")
    assert "no GPU" in result.stderr
