"""Distributed inference: mapping chunks of work, such as pictures to draw, over Ray actors."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from raygan.cluster.allocation import WorkerRequest, inference_device
from raygan.cluster.capacity import live_capacity
from raygan.cluster.connection import connected, has_cluster
from raygan.cluster.preflight import NodeCheck, preflight
from raygan.devices import Device, find_gpus, require_gpu
from raygan.environment import worker_environment
from raygan.errors import RayganError
from raygan.evaluation.features import MapFunction
from raygan.files import Location, locate
from raygan.training.planning import WorkerRange


def choose_map(
    workers: int | None, device: Device | None, inputs: Sequence[Location], say: Callable[[str], object]
) -> MapFunction:
    """A `map` over Ray actors for a cluster or several GPUs, and the built-in one for a single device.

    `inputs` are the paths that the workers must be able to read.
    """
    if not has_cluster():
        if device == "gpu":
            require_gpu()
        if (workers or find_gpus().usable) <= 1:
            return map
    return functools.partial(_map_on_ray, workers, device, [str(locate(each)) for each in inputs], say)


class _Runner:
    def __init__(self, work: Callable[[Any], Any]) -> None:
        self._work = work

    def start(self) -> None:
        pass

    def run(self, job: Any) -> Any:
        return self._work(job)


def _map_on_ray(
    asked: int | None,
    device: Device | None,
    inputs: list[str],
    say: Callable[[str], object],
    work: Callable[[Any], Any],
    jobs: Iterable[Any],
) -> Iterator[Any]:
    with connected():
        import ray

        request = inference_request(asked, device)
        preflight(request, NodeCheck(request.device, [(place, place) for place in inputs]), say)
        resources = request.resources()
        runner: Any = ray.remote(_Runner).options(
            num_cpus=resources.get("CPU", 0),
            num_gpus=resources.get("GPU", 0),
            max_restarts=2,
            max_task_retries=2,
            runtime_env={"env_vars": worker_environment(on_gpu=request.device == "gpu")},
        )
        runners = [runner.remote(work) for _ in range(request.most)]
        try:
            yield from _pooled(runners, iter(jobs))
        except ray.exceptions.RayTaskError as error:
            raise (error.cause if isinstance(error.cause, RayganError | OSError) else error) from None
        except ray.exceptions.RayActorError as error:
            raise RayganError("A worker died, perhaps for lack of memory. Try fewer --workers.") from error
        finally:
            for each in runners:
                ray.kill(each)


def inference_request(asked: int | None, device: Device | None) -> WorkerRequest:
    """By default, a worker for each GPU that is up, or else for each node."""
    device = inference_device(device)
    nodes = sum(node.get("CPU", 0) >= 1 for node in live_capacity().nodes)
    default = WorkerRange(1, max(nodes, 1)) if device == "cpu" else None
    return WorkerRequest.of(device, WorkerRange(asked, asked) if asked else default)


def _pooled(runners: list[Any], jobs: Iterator[Any]) -> Iterator[Any]:
    """Results in order. An actor joins the pool once it is up, so no job waits for one that cannot start."""
    import ray

    pool, starting = ray.util.ActorPool([]), {each.start.remote(): each for each in runners}

    def fill(timeout: float | None) -> None:
        for started in ray.wait(list(starting), timeout=timeout)[0] if starting else ():
            pool.push(starting.pop(started))
        # `ActorPool.map` would take all of the jobs at once.
        while pool.has_free() and (job := next(jobs, None)) is not None:
            pool.submit(lambda each, own: each.run.remote(own), job)

    fill(None)
    while pool.has_next():
        result = pool.get_next()
        fill(0)
        yield result
