"""Write a made-up recording of a training job to stdout.

usage_recording.py NODES GPUS HOURS [INTERVAL]

Without INTERVAL the samples come as berth-usage spaces them by default. The last node is idle.
"""

import json
import random
import sys
from collections.abc import Iterator

GIB = 1 << 30
CPUS = 32


def windows(seconds: int, interval: int) -> Iterator[tuple[int, int]]:
    end = 0
    while end < seconds:
        length = interval or min(max(end // 300, 1), 60)
        end += length
        yield end, length


def sample(node: int, idle: bool, gpus: int, progress: float, length: int) -> dict[str, object]:
    def about(value: float, spread: float = 0.04) -> float:
        return value * random.uniform(1 - spread, 1 + spread)

    loading, evaluating = progress < 0.08, progress * 6 % 1 > 0.88
    task, cpus, use = ("load", 29, 0) if loading else ("evaluate", 6, 35) if evaluating else ("train", 17 - node % 3 * 2, 92 - node % 3 * 7)
    memory = about(min(progress / 0.08, 1) * (52 + node % 3 * 7 + 14 * progress) * GIB, 0.01)
    gpu_memory = 0 if loading else (58 + node % 3 * 4) * GIB
    if idle:
        cpus, use, memory, gpu_memory = 0.04, 0, 0.4 * GIB, 0
    figures: dict[str, object] = {
        "cpus": round(about(cpus), 3), "mem": int(memory), "mem_high": int(memory * 1.01), "cache": int(memory / 4), "oom": 0,
        "gpu": [round(about(use), 3) for _ in range(gpus)], "gpu_mem": [gpu_memory] * gpus,
    }
    if not idle and random.random() < length / 10:
        figures |= {"programs": {f"ray::{task}": round(cpus * max(length, 10), 2), "raylet": 0.5}, "tasks": {task: max(gpus, 1)}}
    return figures


def main(nodes: int, gpus: int, hours: int, interval: int = 0) -> None:
    def write(**line: object) -> None:
        print(json.dumps(line, separators=(",", ":")))

    random.seed(1)
    names = [f"g{node + 1:0{max(len(str(nodes)), 2)}}" for node in range(nodes)]
    write(type="berth-usage", version=1, start="2026-03-02T09:00:00Z", cluster="example", job="4242")
    for node, name in enumerate(names):
        devices = [
            {"index": gpu, "uuid": f"GPU-{node:08x}-{gpu:04x}-0000-0000-000000000000", "name": "Example GPU", "memory_total_bytes": 80 * GIB}
            for gpu in range(gpus)
        ]
        write(type="node", node=name, scope="job", cpus_allocated=CPUS, memory_limit_bytes=240 * GIB, devices=devices)
    seconds = hours * 3600
    for end, length in windows(seconds, interval):
        for node, name in enumerate(names):
            write(type="sample", node=name, t=end, dt=length, **sample(node, node == nodes - 1, gpus, end / seconds, length))
    write(type="end", t=seconds, exit_code=0)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
