#!/bin/bash
# Trains on a Slurm cluster's GPUs, and queues itself again at the time limit until the run is done.
# Activate an environment that has eninst-jax[cuda], and give a work folder that every node sees:
#
#   sbatch launch/slurm.sbatch --config condinst_r50_coco_base --workdir runs/coco_base
#   sbatch --nodes=8 launch/slurm.sbatch --config condinst_r50_coco_base --workdir runs/coco_base_64 \
#       --config.training.scaled_batch_size=64
#
#SBATCH --job-name=eninst
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gpus-per-node=8
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --time=04:00:00
#SBATCH --signal=TERM@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -u

# One process drives all of a node's GPUs, so the data set is in memory once. JAX would give it only the first.
JAX_LOCAL_DEVICE_IDS=$(seq -s, 0 $((SLURM_GPUS_ON_NODE - 1)))
export JAX_LOCAL_DEVICE_IDS

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" python -m launch.train --detect-cluster \
    --config.training.workers=$((SLURM_CPUS_PER_TASK / 2)) "$@"
status=$?

# 143 means that the run saved on SIGTERM. After any other failure, a person should read the log.
if [ "$status" -eq 143 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
