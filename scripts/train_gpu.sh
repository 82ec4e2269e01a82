#!/usr/bin/env bash
# `collannot train` on all the GPUs that it is given. The arguments are those of that command.
#
#   scripts/train_gpu.sh labels.csv -o model.safetensors             one GPU, or torchrun for several
#   sbatch --nodes 2 --gpus-per-node 4 scripts/train_gpu.sh ...      on several nodes, srun with a task for each GPU
#
# PROCESSES sets the number of processes on a node. Run it again with the same arguments to resume.
set -euo pipefail

processes=${PROCESSES:-$(python -c 'import torch; print(torch.cuda.device_count())')}
if ((processes < 1)); then
    echo "PyTorch finds no GPU here. To train on the CPU, run: collannot train $*" >&2
    exit 2
fi

if ((${SLURM_JOB_NUM_NODES:-1} > 1)); then
    cores=$((SLURM_CPUS_ON_NODE / processes))
    # The name matters: a job that is called bash or interactive is taken for a shell, and its tasks would train apart.
    SLURM_JOB_NAME=collannot exec srun --job-name collannot --kill-on-bad-exit \
        --ntasks $((SLURM_JOB_NUM_NODES * processes)) --ntasks-per-node "$processes" \
        --cpus-per-task $((cores > 0 ? cores : 1)) python -m collannot_torch train "$@"
elif ((processes > 1)); then
    exec torchrun --standalone --nproc-per-node "$processes" -m collannot_torch train "$@"
else
    exec python -m collannot_torch train "$@"
fi
