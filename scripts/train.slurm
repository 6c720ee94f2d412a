#!/usr/bin/env bash
# Trains until the run is finished, requeueing itself whenever its time runs out. See docs/clusters.md.
#
#     sbatch [--nodes=2] scripts/train.slurm EXP [flags of train.py]
#
#SBATCH --job-name=wayfan
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=4
#SBATCH --gpus-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

for argument in "$@"; do
    if [[ $argument == --fresh || $argument == --continue-epoch* ]]; then
        echo "error: $argument would undo the work at every requeue. Run train.py once with it and --max-steps 0." >&2
        exit 2
    fi
done

MASTER_ADDR=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
export MASTER_ADDR MASTER_PORT=${MASTER_PORT:-$((20000 + SLURM_JOB_ID % 10000))}
export OMP_NUM_THREADS=${SLURM_CPUS_PER_TASK:-1}

# One task for each GPU. `exec` lets SLURM's signal reach Python, which saves and exits with 128 + the signal's number.
# shellcheck disable=SC2016
srun bash -c 'exec python -m wayfan train "$@" \
    --world_size "$SLURM_NTASKS" --rank "$SLURM_PROCID" --local_rank "$SLURM_LOCALID"' wayfan "$@"
status=$?

if ((status == 128 + $(kill -l USR1))); then
    exec scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
