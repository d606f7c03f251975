#!/bin/bash
#SBATCH --nodes=4 --cpus-per-task=2 --mem=3G
berth-ray run -- python hello.py
