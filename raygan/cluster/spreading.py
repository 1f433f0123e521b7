"""Spreading chunks of work, such as pictures to score or to draw, over Ray workers."""

import collections
import functools
import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch

from raygan.cluster.connection import connected, has_cluster
from raygan.cluster.demand import NO_STEP, Demand, choose_device
from raygan.cluster.placement import live_capacity
from raygan.errors import RayganError
from raygan.evaluation.features import Spread
from raygan.parts import parts_environment
from raygan.training.environment import allocator_environment
from raygan.training.planning import WorkerRange

_JOBS_AHEAD = 2  # For each worker.


def spread_over(workers: int | None, say: Callable[[str], object]) -> Spread:
    """By default Ray is used for a cluster or for several GPUs. One device gains nothing from it."""
    if not has_cluster() and (workers or torch.cuda.device_count()) <= 1:
        return map
    return functools.partial(_map_on_ray, workers, say)


class _Runner:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def run(self, job: Any) -> Any:
        return self._work(job)


def _map_on_ray(
    asked: int | None, say: Callable[[str], object], work: Callable[[Any], Any], jobs: Iterable[Any]
) -> Iterator[Any]:
    with connected():
        import ray

        device, capacity = choose_device(), live_capacity()
        most = asked or max(capacity.gpus if device == "gpu" else capacity.nodes_with_cores, 1)
        count, resources = Demand.of(device, WorkerRange(asked or 1, most), NO_STEP).wait(say)
        runner: Any = ray.remote(_Runner).options(
            num_cpus=resources.get("CPU", 0),
            num_gpus=resources.get("GPU", 0),
            max_restarts=2,
            max_task_retries=2,
            runtime_env={"env_vars": allocator_environment(on_gpu=device == "gpu") | parts_environment()},
        )
        runners = [runner.remote(work) for _ in range(count)]
        started = (each.run.remote(job) for each, job in zip(itertools.cycle(runners), jobs))
        running = collections.deque(itertools.islice(started, _JOBS_AHEAD * count))
        try:
            while running:
                result = ray.get(running.popleft())
                running.extend(itertools.islice(started, 1))
                yield result
        except ray.exceptions.RayTaskError as error:
            raise (error.cause if isinstance(error.cause, RayganError | OSError) else error) from None
        except ray.exceptions.RayActorError as error:
            raise RayganError("A worker died, perhaps for lack of memory. Try fewer --workers.") from error
        finally:
            for each in runners:
                ray.kill(each)
