"""Print what berth's agents on this node cost over SECONDS: CPU seconds for each 100 s, and resident MB.

usage_cost.py SECONDS
"""

import subprocess
import sys
import time
from pathlib import Path

pids = [int(pid) for pid in subprocess.check_output(["pgrep", "-f", "berth-agent (serve|gpu)"]).split()]


def cpu_seconds() -> float:
    return sum(time.clock_gettime(~pid << 3 | 2) for pid in pids)  # as clock_getcpuclockid(3) numbers them


def kilobytes(field: str) -> list[int]:
    return [int(Path(f"/proc/{pid}/status").read_text().split(field)[1].split()[0]) for pid in pids]


seconds, before = float(sys.argv[1]), cpu_seconds()
time.sleep(seconds)
# The agent and its NVML child map the same program, which counts once.
print((cpu_seconds() - before) * 100 / seconds, (sum(kilobytes("RssAnon:")) + max(kilobytes("RssFile:"))) // 1024)
