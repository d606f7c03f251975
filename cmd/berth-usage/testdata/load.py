"""A known load: 600 MiB of its own, 100 MiB shared, 200 MiB of page cache, and as much CPU as it gets.

load.py [CPU_SECONDS] ends after that much CPU time. It writes its CPU clock to "trace", against the wall clock.
"""

import os
import sys
import time

MIB = 1 << 20
limit = float(sys.argv[1]) if len(sys.argv) > 1 else float("inf")
held = b"x" * (600 * MIB)
for path, size in [("/dev/shm/known-load", 100), ("cached", 200)]:
    with open(path, "wb") as file:
        file.write(memoryview(held)[: size * MIB])
shared = open("/dev/shm/known-load")
os.remove("/dev/shm/known-load")
print("loaded", flush=True)
with open("trace", "w", buffering=1) as trace:
    while time.process_time() < limit:
        pause = time.process_time() + 0.005
        while time.process_time() < pause:
            pass
        print(time.time(), time.process_time(), file=trace)
