#!/bin/sh
# Spreads a scenario file over a Slurm job array. The arguments go to `minvram find`.
#
#   sbatch --array=1-8 scenarios/slurm.sh scenarios/models.toml
#   minvram report results/slurm-JOB/*
#
# For the CPU device, give sbatch --gres=none. To run some shards again, say how many there were:
#
#   MINVRAM_SHARDS=8 sbatch --array=3,5 scenarios/slurm.sh scenarios/models.toml
#
#SBATCH --job-name=minvram
#SBATCH --gres=gpu:1
#SBATCH --no-requeue
set -eu

shard=${SLURM_ARRAY_TASK_ID:?"submit this with sbatch --array=1-N"}
if [ -z "${MINVRAM_SHARDS:-}" ] && { [ "$SLURM_ARRAY_TASK_MIN" != 1 ] || [ "$SLURM_ARRAY_TASK_COUNT" != "$SLURM_ARRAY_TASK_MAX" ]; }; then
    echo "the array must be 1-N, or MINVRAM_SHARDS must give N" >&2
    exit 2
fi

exec minvram find --shard "$shard/${MINVRAM_SHARDS:-$SLURM_ARRAY_TASK_MAX}" \
    --out "results/slurm-$SLURM_ARRAY_JOB_ID/shard-$shard" "$@"
