"""How many workers the cluster has room for, and what each one gets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

_UNLIMITED = 1024


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Mapping[str, float]]  # Each node's resources.

    @property
    def gpus(self) -> int:
        return int(sum(node.get("GPU", 0) for node in self.nodes))

    @property
    def most_cores(self) -> int:
        return int(max(node.get("CPU", 0) for node in self.nodes))

    @property
    def nodes_with_cores(self) -> int:
        return sum(node.get("CPU", 0) >= 1 for node in self.nodes)

    def room_for(self, kind: str, share: float) -> int:
        """How many workers fit that each take this much CPU or GPU. A share of a GPU never spans two."""
        if share < 1:
            return int(sum(node.get(kind, 0) for node in self.nodes)) * int(1 / share)
        return sum(int(node.get(kind, 0) // share) for node in self.nodes)

    def cores_per_worker(self, workers: int) -> dict[str, float]:
        cores = [int(node.get("CPU", 0)) for node in self.nodes]
        if not any(cores):
            return {"CPU": 1}  # Of a node that is yet to start.
        for share in range(max(cores), 0, -1):
            if self.room_for("CPU", share) >= workers:
                return {"CPU": share}
        workers_per_core = -(-workers // sum(cores))
        return {"CPU": 1000 // workers_per_core / 1000}


def live_capacity() -> Capacity:
    import ray

    return Capacity([node["Resources"] for node in ray.nodes() if node["Alive"]])


def autoscaled_capacity() -> Capacity:
    """All the nodes that the autoscaler may start. Ray has no public call for this."""
    from ray._private.state import state

    config = state.get_cluster_config()
    groups = config.node_group_configs if config else ()
    counts = (
        (dict(group.resources), _UNLIMITED if group.max_count < 0 else group.max_count) for group in groups
    )
    return Capacity([resources for resources, count in counts for _ in range(count)])


def local_capacity() -> Capacity:
    """At least what an embedded Ray would find."""
    import torch

    return Capacity([{"CPU": os.cpu_count() or 1, "GPU": torch.cuda.device_count()}])
