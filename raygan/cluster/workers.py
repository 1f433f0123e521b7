"""One start of the training loop in Ray Train workers."""

import errno
import os
import tempfile
import threading
import time
import uuid
from collections.abc import Callable
from concurrent.futures import Future, wait
from typing import Any

import pyarrow.fs
import ray
import ray.train
import ray.train.torch
import torch
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy
from upath import UPath

from raygan.cluster.connection import is_embedded
from raygan.cluster.demand import Grant
from raygan.cluster.local_backend import LocalTorchConfig
from raygan.cluster.switchboard import News, Switchboard
from raygan.errors import RayganError
from raygan.files import is_local, is_storage_error, remove_folder
from raygan.parts import parts_environment
from raygan.training.environment import allocator_environment
from raygan.training.progress import Progress
from raygan.training.run import Run, Stop

REPORT_SECONDS = 0.5  # On a CPU, every process that wakes holds up all of the step's threads.


class WorkersLostError(Exception):
    """Starting again may help. If the fault is unforeseen, the workers' tracebacks are its cause."""


def fit(
    run: Run, grant: Grant, stop: Stop | None, hear: Callable[[News], object], is_leaving: Callable[[], bool]
) -> None:
    use_gpu = "GPU" in grant.resources
    backend, scratch = "nccl" if use_gpu else "gloo", run.folder / ".ray"
    beside_this = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), soft=False)
    switchboard: Any = ray.remote(Switchboard).options(num_cpus=0, scheduling_strategy=beside_this).remote()
    with tempfile.TemporaryDirectory(prefix="raygan-") as meeting:
        local = LocalTorchConfig(backend, meeting_file=os.path.join(meeting, "store"))
        trainer = ray.train.torch.TorchTrainer(
            lambda: _work(run, switchboard, stop),
            torch_config=local if is_embedded() else ray.train.torch.TorchConfig(backend),
            scaling_config=ray.train.ScalingConfig(
                num_workers=grant.workers, use_gpu=use_gpu, resources_per_worker=dict(grant.resources)
            ),
            run_config=_run_config(scratch, use_gpu),
        )
        # In the main thread, Ray Train would take Ctrl-C for itself, and end the workers unsaved.
        fitting, is_over = _in_background(trainer.fit), False
        while not is_over:
            is_over = bool(wait([fitting], REPORT_SECONDS).done)
            for news in ray.get(switchboard.collect.remote(is_leaving())):
                hear(news)
    ray.kill(switchboard)
    try:
        fitting.result()
    except ray.train.TrainingFailedError as error:
        _raise_cause(error)
    finally:
        remove_folder(scratch)


def ray_storage(folder: UPath) -> dict[str, Any]:
    remote = None if is_local(folder) else pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(folder.fs))
    return {"storage_path": folder.path, "storage_filesystem": remote}


def _run_config(scratch: UPath, use_gpu: bool) -> ray.train.RunConfig:
    environment = (
        allocator_environment(on_gpu=use_gpu)
        | parts_environment()
        | {"DS_ACCELERATOR": "cuda" if use_gpu else "cpu"}
    )
    return ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's.
        # The run folder is what resumes. Ray Train would silently resume any name that it has seen.
        name=f"raygan-{uuid.uuid4().hex[:12]}",
        **ray_storage(scratch),
        worker_runtime_env={"env_vars": environment},
        # Its own restarts would repeat a divergence, and could pick workers that cannot share a step.
        failure_config=ray.train.FailureConfig(controller_failure_limit=0, max_preemption_failures=0),  # type: ignore[call-arg]
    )


def _in_background(work: Callable[[], object]) -> Future[object]:
    """Unlike an executor's, this thread does not hold up an exit."""
    future = Future[object]()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return future


def _work(run: Run, switchboard: Any, stop: Stop | None) -> None:
    # Only workers pay for importing DeepSpeed.
    from raygan.training.loop import train

    sent_at = 0.0

    def post(news: News) -> bool:
        # ray.train.report would hold every worker until the controller's next poll.
        return ray.get(switchboard.post.remote(news))

    def report(progress: Progress) -> bool:
        nonlocal sent_at
        if progress.step not in (1, progress.steps) and time.monotonic() - sent_at < REPORT_SECONDS:
            return False
        sent_at = time.monotonic()
        return post(progress)

    device = ray.train.torch.get_device()
    os.environ["LOCAL_RANK"] = str(device.index or 0)  # DeepSpeed takes it as the number of its GPU.
    try:
        train(run, device, report, post, stop)
    except torch.OutOfMemoryError as error:
        raise RayganError("The GPU ran out of memory. Lower the phase's batch_size, in a new run.") from error


def _raise_cause(error: Exception) -> None:
    failures = list(getattr(error, "worker_failures", {}).values())
    for failure in failures:
        if isinstance(failure, RayganError):
            raise failure from error
        if isinstance(failure, OSError) and failure.errno in (errno.ENOSPC, errno.EDQUOT):
            raise RayganError(
                "The disk is full. Earlier saves are intact. Make room, and the same command resumes."
            ) from error
    for failure in failures:
        if is_storage_error(failure):
            raise WorkersLostError(f"A worker could not read or write: {failure}") from None
        if hasattr(failure, "health_check_failure"):
            raise WorkersLostError("A worker died, perhaps with its node or for lack of memory") from None
    raise WorkersLostError("A worker failed" if failures else "The workers did not start") from error
