"""Write a Ray session's worth of made-up logs: make_logs.py FOLDER MEGABYTES."""

import random
import sys
from pathlib import Path

MESSAGES = [
    "(raylet) worker_pool.cc:531: Started worker process with pid {number}, the token is {small}",
    "(raylet) node_manager.cc:1437: Disconnecting client, graceful=true, disconnect_type=1 worker_id={id}",
    "(gcs_server) gcs_actor_scheduler.cc:438: Start creating actor {id} on worker at 10.77.1.{small}, job id = 01000000",
    "task_event_buffer.cc:287: Reporting task events to GCS every 1000ms, {number} sent, {small} dropped",
    "core_worker.cc:902: Event stats: PeriodicalRunner.RunFnPeriodically - {number} total, mean = {small}.{number} us",
    "train.py:88: step {number} loss 0.{number} tokens/s {number}",
]
# Each file's share of the bytes, in 64ths.
SHARES = {"raylet.out": 20, "gcs_server.out": 11, "debug_state.txt": 1} | {
    f"python-core-worker-{worker}.log": 1 for worker in range(32)
}


def write(path: Path, size: int, rng: random.Random) -> None:
    ids = [rng.randbytes(28).hex() for _ in range(200)]
    lines: list[str] = []
    while size > 0:
        second, milli = divmod(len(lines) * 7, 1000)
        message = rng.choice(MESSAGES).format(number=rng.randrange(10**5), small=rng.randrange(99), id=rng.choice(ids))
        lines.append(f"[2026-01-01 12:{second // 60 % 60:02}:{second % 60:02},{milli:03} I 4711 4711] {message}\n")
        size -= len(lines[-1])
    path.write_text("".join(lines))


def main() -> None:
    folder, megabytes = Path(sys.argv[1]), int(sys.argv[2])
    folder.mkdir(parents=True, exist_ok=True)
    for name, share in SHARES.items():
        write(folder / name, megabytes * share * 2**20 // 64, random.Random(name))


main()
