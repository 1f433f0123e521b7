"""Resource requests: the workers' device, number and size, and waiting for their nodes."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

from raygan.cluster.capacity import Capacity, Resources, full_capacity, live_capacity
from raygan.cluster.connection import is_elastic, is_shared_with_caller
from raygan.cluster.ray_internals import free_resources, held_cpus
from raygan.cluster.waiting import wait_while
from raygan.devices import Device, best_device, find_gpus, require_gpu
from raygan.errors import RayganError
from raygan.settings import Settings
from raygan.training.planning import WorkerRange

FIRST_REMINDER_SECONDS, REMINDER_SECONDS = 3, 300
_POLL_SECONDS, _PLACING_SECONDS = 0.2, 2


def choose_device(asked: Device | None = None, settings: Settings | None = None) -> Device:
    """A GPU if there is one or the cluster can start one. One that is installed but unusable is an error."""
    if asked == "cpu":
        return asked
    if is_elastic():
        takes_months_on_a_cpu = settings and settings.size == "paper" and settings.max_steps is None
        return "gpu" if asked or takes_months_on_a_cpu or full_capacity().gpus else "cpu"
    if asked or find_gpus().problem:
        require_gpu()
    return "gpu" if find_gpus().usable else "cpu"


def inference_device(asked: Device | None = None) -> Device:
    """As `choose_device`, but an unusable GPU is only a warning, since a CPU draws in fair time."""
    return choose_device(asked) if asked or is_elastic() or best_device().type == "cuda" else "cpu"


@dataclass(frozen=True)
class WorkerRequest:
    device: Device
    least: int
    most: int
    per_worker: float | None = None  # GPUs or cores. By default one GPU, or as many cores as fit.

    @classmethod
    def of(
        cls,
        device: Device,
        asked: WorkerRange | None,
        useful: int | None = None,
        per_worker: float | None = None,
    ) -> Self:
        """By default up to one for each GPU that is up. Refuses what the cluster can never give."""
        counts = asked or (1, max(live_capacity().gpus, 1) if device == "gpu" else 1)
        least, most = (min(count, useful or count) for count in counts)
        kind, capacity = device.upper(), full_capacity().for_work_on(device)
        may_share_cores = device == "cpu" and per_worker is None and not is_elastic()
        if capacity.is_limit and not may_share_cores:
            room = capacity.room_for(kind, per_worker or 1)
            if room < least:
                other_way = ", or give --device cpu" * (device == "gpu")
                advice = "Lower --workers" if room else f"Add nodes{other_way}"
                raise RayganError(
                    f"{count_of(least, kind)} cannot start: at {per_worker or 1:g} {kind} each, "
                    f"there is room for {room}{' on all the nodes that can start' * is_elastic()}. {advice}."
                )
            most = min(most, room)
        if device == "cpu" and per_worker is None and is_shared_with_caller():
            free = Capacity(free_resources())
            per_worker = free.cores_per_worker(most) if free.room_for("CPU", 1) else 1
        return cls(device, least, most, per_worker)

    @property
    def kind(self) -> str:
        """The name of Ray's resource."""
        return self.device.upper()

    def resources(self) -> Resources:
        """One worker's Ray resources. Call it once Ray is up."""
        if self.per_worker or self.device == "gpu":
            return {self.kind: self.per_worker or 1}
        capacity = full_capacity().for_work_on("cpu")
        cores = capacity.room_for("CPU", 1)
        if not cores:
            return {"CPU": 1}  # No node has a core yet, so wait for one to join.
        # On a cluster, cores are split only to fit the minimum. Further workers wait for more nodes.
        workers = min(max(cores, self.least), self.most) if is_elastic() else self.most
        return {"CPU": capacity.cores_per_worker(workers)}

    def room(self, resources: Resources, held: int) -> int:
        """How many workers to run now, given that `held` are running.

        If other jobs hold the resources, it is the minimum: waiting for those makes the autoscaler add nodes.
        """
        up, free = (
            capacity.room_for(self.kind, resources[self.kind])
            for capacity in (live_capacity(), Capacity(free_resources()))
        )
        return min(max(held + free, self.least), up, self.most)

    def wait(self, say: Callable[[str], object]) -> None:
        """Blocks until the minimum number of workers fits."""
        if not is_elastic():
            return
        import ray

        resources, reminder = self.resources(), Reminder(self, say)
        # Reserve the maximum, so that all nodes start at once. A single placement group gets larger
        # nodes, but none at all if it can never fit, so it is used only where the limit is known.
        with _reserved(resources, [self.most] if full_capacity().is_limit else [1] * self.most):
            while live_capacity().room_for(self.kind, resources[self.kind]) < self.least:
                reminder.remind(resources)
                time.sleep(_POLL_SECONDS)
        # All or none, or two jobs could each hold a part and wait for ever.
        with _reserved(resources, [self.least]) as (group,):
            while ray.util.placement_group_table(group)["state"] != "CREATED":
                reminder.remind(resources)
                time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _reserved(resources: Resources, sizes: list[int]) -> Iterator[list[Any]]:
    """A placement group of each size. Unlike `request_resources`, they end with a job that is killed."""
    import ray

    groups = [ray.util.placement_group([dict(resources)] * size) for size in sizes]
    try:
        yield groups
    finally:
        # If a group is removed just as Ray is placing it, the node never gets its resources back.
        deadline = time.monotonic() + _PLACING_SECONDS
        for group in groups:
            wait_while(functools.partial(_is_being_placed, group), deadline, _POLL_SECONDS / 20)
            ray.util.remove_placement_group(group)


def _is_being_placed(group: Any) -> bool:
    import ray

    state = ray.util.placement_group_table(group)["stats"]["scheduling_state"]
    return state in ("QUEUED", "SCHEDULING_STARTED")


class Reminder:
    """Periodically prints what a command is waiting for."""

    def __init__(
        self, request: WorkerRequest, say: Callable[[str], object], after: float = FIRST_REMINDER_SECONDS
    ) -> None:
        self._request, self._say, self._due_at = request, say, time.monotonic() + after

    def remind(self, resources: Resources) -> None:
        if time.monotonic() < self._due_at:
            return
        self._due_at = time.monotonic() + REMINDER_SECONDS
        least, kind = self._request.least, self._request.kind
        room = live_capacity().room_for(kind, resources[kind])
        state = "other work is using them" if room >= least else f"the nodes that are up have room for {room}"
        if kind == "CPU" and held_cpus():
            state += ". The task or actor that called raygan holds cores too: give it num_cpus=0"
        elif full_capacity().startable:
            state += ". `ray status` shows the nodes that are starting"
        elif kind == "GPU" and not room:
            state += ". To work on CPUs, give --device cpu"
        self._say(f"Waiting for {count_of(least, kind)}: {state}.")


def count_of(workers: int, kind: str) -> str:
    return f"{workers} {kind} worker{'s' * (workers > 1)}"
