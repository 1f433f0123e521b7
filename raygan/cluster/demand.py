"""The workers that a job asks for: choosing their device, waiting for them, and noticing room for more."""

import contextlib
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from raygan.cluster.connection import has_cluster, is_elastic
from raygan.cluster.placement import Capacity, autoscaled_capacity, live_capacity, local_capacity
from raygan.errors import RayganError
from raygan.settings import Settings
from raygan.training.planning import Device, WorkerRange

PATIENCE_SECONDS, REMINDER_SECONDS = 3, 300
NO_STEP = 0  # As the micro-batches of work that any number of workers can share.
_GRANTING_SECONDS = 1  # Free resources are granted well within this.


class Grant(NamedTuple):
    workers: int
    resources: Mapping[str, float]  # Of each.


def present_capacity() -> Capacity:
    return live_capacity() if has_cluster() else local_capacity()


def choose_device(asked: Device | None = None, settings: Settings | None = None) -> Device:
    """On a cluster, the absence of GPUs right now says little: their nodes may be starting."""
    has_gpus = present_capacity().gpus > 0
    if not is_elastic():
        if asked == "gpu" and not has_gpus:
            raise RayganError(
                "This machine has no GPU that torch can use. Leave out --device to train on the CPU."
            )
        return asked or ("gpu" if has_gpus else "cpu")
    takes_months_on_a_cpu = settings and settings.size == "paper" and settings.max_steps is None
    return asked or ("gpu" if has_gpus or autoscaled_capacity().gpus or takes_months_on_a_cpu else "cpu")


@dataclass(frozen=True)
class Demand:
    device: Device
    counts: list[int]  # The numbers of workers that can share the step's micro-batches, smallest first.
    resources: Mapping[str, float] | None = None  # By default a GPU each, or as many cores as fit.

    @classmethod
    def of(
        cls,
        device: Device,
        asked: WorkerRange | None,
        micro_batches: int | None,
        resources: Mapping[str, float] | None = None,
    ) -> Self:
        """By default, from one worker up to one for each GPU that is there."""
        gpus = present_capacity().gpus if device == "gpu" else 0
        least, most = asked or (1, max(gpus, 1))
        shared = most if micro_batches is None else micro_batches
        usable = [count for count in range(1, most + 1) if shared % count == 0]
        counts = [count for count in usable if count >= least] or usable[-1:]
        startable = autoscaled_capacity().gpus if device == "gpu" and is_elastic() else 0
        # Nodes may join a cluster whose autoscaler knows nothing of them.
        if device == "gpu" and (startable or not is_elastic()):
            limit = max(gpus, startable)
            if counts[0] > limit:
                raise RayganError(
                    f"{counts[0]} workers need a GPU each, but there can be {limit}. Lower --workers."
                )
            counts = [count for count in counts if count <= limit]
        return cls(device, counts, resources)

    @property
    def kind(self) -> str:
        return self.device.upper()

    def wait(self, say: Callable[[str], object], without_gpus: str = "") -> Grant:
        """As many workers as are free now, once the fewest are. `without_gpus` is advice for that case."""
        if not is_elastic():
            return Grant(self.counts[-1], self._resources())
        least, said_at = self.counts[0], time.monotonic() - REMINDER_SECONDS
        while True:
            resources = self._resources()
            # All or none, or two jobs could each hold a part and wait for ever.
            with _reserved(resources, [least]) as granted:
                while not granted(PATIENCE_SECONDS) and resources == self._resources():
                    if time.monotonic() - said_at >= REMINDER_SECONDS:
                        said_at = time.monotonic()
                        say(self._waiting(resources, without_gpus))
                if granted(0):
                    with _reserved(resources, [1] * (self.counts[-1] - least)) as further:
                        return Grant(self._most_within(least + further(_GRANTING_SECONDS)), resources)

    @contextlib.contextmanager
    def more_than(self, grant: Grant) -> Iterator[Callable[[], bool]]:
        """Asks the cluster for the rest of the range. Gives a test of whether more workers now fit."""
        with _reserved(grant.resources, [1] * (self.counts[-1] - grant.workers)) as granted:
            yield lambda: self._most_within(grant.workers + granted(0)) > grant.workers

    def _most_within(self, room: int) -> int:
        return max(count for count in self.counts if count <= room)

    def _resources(self) -> Mapping[str, float]:
        if self.resources or self.device == "gpu":
            return self.resources or {"GPU": 1}
        capacity = live_capacity()
        whole_cores = max(capacity.room_for("CPU", 1), self.counts[0])
        return capacity.cores_per_worker(self._most_within(whole_cores) if is_elastic() else self.counts[-1])

    def _waiting(self, resources: Mapping[str, float], without_gpus: str) -> str:
        least, room = self.counts[0], live_capacity().room_for(self.kind, resources[self.kind])
        state = "other work is using them" if room >= least else f"the nodes that are up have room for {room}"
        other_way = without_gpus if self.device == "gpu" and not room else ""
        return f"Waiting for {least} {self.kind} worker{'s' * (least > 1)}: {state}. {other_way}".rstrip()


@contextlib.contextmanager
def _reserved(resources: Mapping[str, float], sizes: list[int]) -> Iterator[Callable[[float], int]]:
    """A placement group of each size. Gives a count of those granted, which waits up to some seconds for all.

    The autoscaler starts nodes for them. Unlike its `request_resources`, they end with a job that is killed.
    """
    import ray

    groups: list[Any] = [ray.util.placement_group([dict(resources)] * size) for size in sizes]

    def granted(seconds: float) -> int:
        deadline = time.monotonic() + seconds
        while True:
            count = sum(ray.util.placement_group_table(group)["state"] == "CREATED" for group in groups)
            if count == len(groups) or time.monotonic() >= deadline:
                return count
            time.sleep(0.1)

    try:
        yield granted
    finally:
        for group in groups:
            ray.util.remove_placement_group(group)
