"""How many workers the cluster has room for, and what each one gets."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from raygan.errors import RayganError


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

    def workers(self, asked: int | None) -> int:
        """By default, one for each GPU, or else one that has all of a node's cores."""
        if asked and 0 < self.gpus < asked:
            raise RayganError(f"{asked} workers need a GPU each, but there are {self.gpus}. Lower --workers.")
        return asked or self.gpus or 1

    def resources_per_worker(self, workers: int) -> dict[str, float]:
        if self.gpus:
            return {"GPU": 1}
        cores = [int(node.get("CPU", 0)) for node in self.nodes]
        if not any(cores):
            raise RayganError("The cluster has no CPUs or GPUs to train on. Start a worker node.")
        for share in range(max(cores), 0, -1):
            if self.room_for("CPU", share) >= workers:
                return {"CPU": share}
        workers_per_core = -(-workers // sum(cores))
        return {"CPU": 1000 // workers_per_core / 1000}


def live_capacity() -> Capacity:
    import ray

    return Capacity([node["Resources"] for node in ray.nodes() if node["Alive"]])


def local_capacity() -> Capacity:
    """At least what an embedded Ray would find."""
    import torch

    return Capacity([{"CPU": os.cpu_count() or 1, "GPU": torch.cuda.device_count()}])
