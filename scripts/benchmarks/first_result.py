"""Wait for NODES nodes, run a task on each, and write the time to the file "first"."""

import sys
import time
from pathlib import Path

import ray
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy


@ray.remote
def node_id() -> str:
    return ray.get_runtime_context().get_node_id()


ray.init()
while len(nodes := [node["NodeID"] for node in ray.nodes() if node["Alive"]]) < int(sys.argv[1]):
    time.sleep(0.05)
tasks = [node_id.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, soft=False)).remote() for node in nodes]
assert ray.get(tasks) == nodes
Path("first").write_text(f"{time.time()}\n")
