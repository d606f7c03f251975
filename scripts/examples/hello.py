"""Run one task on every node of the Ray cluster, and show what each node offers."""

import ray


@ray.remote(num_cpus=0)
def whereabouts() -> str:
    return ray.get_runtime_context().get_node_labels()["berth/node"]


ray.init()
for node in sorted(ray.nodes(), key=lambda node: node["NodeName"]):
    offered = node["Resources"]
    name = ray.get(whereabouts.options(label_selector={"ray.io/node-id": node["NodeID"]}).remote())
    print(
        f"hello from {name}: {offered.get('CPU', 0):.0f} CPUs, {offered.get('GPU', 0):.0f} GPUs,"
        f" {(offered['memory'] + offered['object_store_memory']) / 2**30:.1f} GiB"
    )
