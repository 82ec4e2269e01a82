import os
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
import torch

from collannot_torch import Tagger
from collannot_torch.errors import CollannotError
from collannot_torch.training import join_launch, train
from tests.training.songs import collection, quick

TORCHRUN = """
import socket, sys
from torch.distributed import TCPStore, run

# torchrun would listen on every interface. It shares a store that exists, and this one listens on the loopback alone.
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]
store = TCPStore(
    "127.0.0.1", port, is_master=True, multi_tenant=True, wait_for_workers=False, master_listen_fd=listener.detach()
)
run.main(["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", *sys.argv[1:]])
"""
WORKER = """
import os, sys
import psutil
from collannot_torch.training import train
from tests.training.songs import collection, quick

tagger = train(collection(47), quick(*sys.argv[2:]), run_folder=f"{sys.argv[1]}/run")
tagger.save(f"{sys.argv[1]}/{os.environ['RANK']}.safetensors")
sockets = [*psutil.Process().net_connections(), *psutil.Process().parent().net_connections()]
assert {socket.laddr.ip for socket in sockets if socket.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
"""
SETTINGS = ("duan-collective-crf", "crf.batch_size=16")
SRUN = {
    **{"SLURM_STEP_NUM_TASKS": "8", "SLURM_NTASKS": "8", "SLURM_STEP_NUM_NODES": "2", "SLURM_JOB_NAME": "train"},
    **{"SLURM_PROCID": "5", "SLURM_NODEID": "1", "SLURM_LOCALID": "1"},
}


def test_two_processes_under_torchrun_train_the_model_that_one_does(tmp_path):
    (loopback,) = (name for name, own in psutil.net_if_addrs().items() if "127.0.0.1" in (a.address for a in own))
    command = [sys.executable, "-c", TORCHRUN, "--no-python", sys.executable, "-c", WORKER, tmp_path, *SETTINGS]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": loopback, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=environment, cwd=Path(__file__).parents[2], check=True, timeout=600)
    first, second = (Tagger.load(tmp_path / f"{rank}.safetensors", "cpu") for rank in range(2))
    alone = train(collection(47), quick(*SETTINGS)).cpu()
    assert first.header.identity == second.header.identity
    torch.testing.assert_close(*(t.model.mixtures.state_dict() for t in (first, alone)), atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(*(t.model.readout.state_dict() for t in (first, alone)), atol=1e-3, rtol=1e-3)
    assert len(list(tmp_path.glob("run/*"))) == 1


@pytest.fixture
def launched(monkeypatch):
    def launched(variables):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
        monkeypatch.setattr(os, "environ", os.environ | variables)
        launch = join_launch()
        return launch.rank, launch.processes, launch.nodes

    return launched


def test_a_task_of_srun_knows_its_place(launched):
    assert launched(SRUN) == (5, 8, 2)


@pytest.mark.parametrize("change", [{"SLURM_STEP_NUM_TASKS": "1"}, {"SLURM_JOB_NAME": "bash"}])
def test_a_lone_process_in_a_larger_allocation_waits_for_no_others(launched, change):
    assert launched(SRUN | change) == (0, 1, 1)


@pytest.mark.parametrize("change", [{"SLURM_STEP_NUM_NODES": "3"}, {"SLURM_LOCALID": "2"}])
def test_tasks_spread_unevenly_over_nodes_are_refused(launched, change):
    with pytest.raises(CollannotError, match="same number of processes"):
        launched(SRUN | change)
