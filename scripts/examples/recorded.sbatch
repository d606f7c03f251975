#!/bin/bash
#SBATCH --nodes=2
#
# Usage: sbatch recorded.sbatch PROGRAM [ARGUMENT...]
#
# The whole chain for a wrapper of your own: take a head, keep berth's agents up, and record the work. PROGRAM finds
# the head in BERTH_HEAD_NODE, and reaches the nodes with "berth-nodes exec". The job ends with PROGRAM's exit code,
# and leaves usage-JOB.jsonl and usage-JOB.html. own-wrapper.sbatch shows what to do when no head is free.
set -euo pipefail

answer=$(berth-head claim --shell --sorted-nodes-path /dev/null --sorted-cpus-per-node-path /dev/null \
	--instance-num-path /dev/null)
trap 'berth-head release || true' EXIT
set -a
eval "$answer"
set +a

berth-nodes up

code=0
berth-usage record -o "usage-$SLURM_JOB_ID.jsonl" -- "$@" || code=$?
berth-usage report "usage-$SLURM_JOB_ID.jsonl" -o "usage-$SLURM_JOB_ID.html" || true
exit "$code"
