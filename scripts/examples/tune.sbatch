#!/bin/bash
#SBATCH --nodes=2 --cpus-per-task=2 --mem=3G
#SBATCH --time=1:00:00 --signal=USR1@120 --requeue --open-mode=append
# Two minutes before the time limit, and at preemption, Tune saves its state and the job goes back into the queue.
berth-ray run --checkpoint-signal USR1 --requeue -- python tune.py
