#!/bin/bash
# A whole sweep in one job, for those who submit by hand:
#
#   sbatch --partition=NAME slurm/sweep.sbatch experiment=gap hydra.launcher.n_jobs=4
#
# It runs the code as it is when the job starts. After a time-out, submit it again: runs resume.
#SBATCH --job-name=zoology-bench
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=8:00:00
#SBATCH --requeue
#SBATCH --open-mode=append

exec "${PYTHON:-.venv/bin/python}" -m zoology_bench train --multirun "$@"
