#!/bin/bash
#SBATCH --nodes=1
#
# Usage: sbatch own-wrapper.sbatch PROGRAM [ARGUMENT...]
#
# Runs PROGRAM on a node of the job that hosts no other job's head. If there is none, the job submits itself again
# for other nodes. The new job has the same partition and node count, and the options of the #SBATCH lines above.
set -euo pipefail

resubmit() {
	local attempt=${WRAPPER_ATTEMPT:-1} heads variable
	if ((attempt >= 5)); then
		echo "no free head node in $attempt attempts" >&2
		exit 1
	fi
	heads=$(berth-head list --heads)
	local options=(--exclude="$heads" --nodes="$SLURM_JOB_NUM_NODES" --partition="$SLURM_JOB_PARTITION")
	[[ -z ${SLURM_ARRAY_TASK_ID:-} ]] || options+=(--array="$SLURM_ARRAY_TASK_ID")
	# The new job would inherit this one's restart count and memory variables.
	for variable in "${!SLURM_@}"; do
		[[ $variable == SLURM_CONF* ]] || unset "$variable"
	done
	WRAPPER_ATTEMPT=$((attempt + 1)) sbatch "${options[@]}" "$0" "$@"
	exit 1 # so that jobs which depend on this one's success do not start
}

answer=$(berth-head claim --shell --sorted-nodes-path /dev/null --sorted-cpus-per-node-path /dev/null \
	--instance-num-path /dev/null) || case $? in
75 | 129) resubmit "$@" ;; # 75: the scheduler cannot say whether a head's job has ended
*) exit 1 ;;
esac
trap 'berth-head release || true' EXIT
set -a
eval "$answer"
set +a

srun --nodes=1 --ntasks=1 --nodelist="$BERTH_HEAD_NODE" --cpus-per-task="${BERTH_SORTED_CPUS%% *}" "$@"
