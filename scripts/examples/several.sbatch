#!/bin/bash
#SBATCH --nodes=2 --cpus-per-task=2 --mem=3G
# Several programs, and Ray's own tools, on one cluster.
set -e
berth-ray start
berth-ray run -- python data.py
eval "$(berth-ray env)"
ray job submit -- python hello.py
berth-ray stop
