"""The training loop in Ray Train, which places its workers, restarts them and resizes their group."""

import functools
import os
import tempfile
import time
import traceback
import uuid
from collections.abc import Callable
from typing import Any

import pyarrow.fs
import ray
import ray.train
import ray.train.torch
import torch
from upath import UPath

from raygan.cluster.allocation import WorkerRequest
from raygan.cluster.backend import CheckedTorchConfig
from raygan.cluster.connection import is_embedded
from raygan.cluster.progress_actor import Event, Started
from raygan.cluster.ray_internals import elastic_trainer
from raygan.cluster.restarts import ResizeError, Restarts
from raygan.devices import OUT_OF_MEMORY
from raygan.environment import worker_environment
from raygan.errors import RayganError
from raygan.files import is_local, remove_folder
from raygan.training.progress import Progress
from raygan.training.run import Run, Stop

REPORT_SECONDS = 0.5  # On a CPU, every process that wakes holds up all of the step's threads.
RESIZE_SECONDS = 10
_DEFAULTS = {
    # A node that has just died still counts as up, and Ray would wait a minute for a place on it.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "15",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # One more process to start, whose notices we do not use.
}


def fit(
    run: Run, request: WorkerRequest, check: Callable[[], object], progress: Any, stop: Stop | None
) -> None:
    """Trains until `stop`, or until the progress actor says to exit."""
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    on_gpu, scratch, resources = request.device == "gpu", run.folder / ".ray", request.resources()
    restarts = Restarts(run, progress)
    trainer_class = elastic_trainer(
        functools.partial(request.room, resources), lambda: progress.grow.remote(), restarts.consider
    )
    with tempfile.TemporaryDirectory(prefix="raygan-") as rendezvous:
        trainer = trainer_class(
            lambda: _work(run, progress, stop),
            torch_config=CheckedTorchConfig(
                "nccl" if on_gpu else "gloo",
                check=check,
                rendezvous_folder=rendezvous if is_embedded() else None,
            ),
            scaling_config=ray.train.ScalingConfig(  # type: ignore[call-arg]  # mypy sees Train V1's.
                num_workers=(request.least, request.most),  # type: ignore[arg-type]
                use_gpu=on_gpu,
                resources_per_worker=dict(resources),
                elastic_resize_monitor_interval_s=RESIZE_SECONDS,
            ),
            run_config=ray.train.RunConfig(  # type: ignore[call-arg]
                # The run folder is what resumes. Ray Train would silently resume any name that it has seen.
                name=f"raygan-{uuid.uuid4().hex[:12]}",
                **ray_storage(scratch),
                worker_runtime_env={"env_vars": worker_environment(on_gpu=on_gpu)},
                failure_config=ray.train.FailureConfig(max_failures=-1),
                callbacks=[restarts],  # type: ignore[list-item]
            ),
        )
        try:
            trainer.fit()
        except ray.train.ControllerError as error:
            cause = error.controller_failure
            raise getattr(cause, "cause", cause) from None
        finally:
            remove_folder(scratch)


def ray_storage(folder: UPath) -> dict[str, Any]:
    remote = None if is_local(folder) else pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(folder.fs))
    return {"storage_path": folder.path, "storage_filesystem": remote}


def _work(run: Run, progress_actor: Any, stop: Stop | None) -> None:
    # Only workers pay for importing DeepSpeed.
    from raygan.training.loop import train

    sent_at = 0.0

    def post(event: Event) -> bool:
        # ray.train.report would hold every worker until the controller's next poll.
        return ray.get(progress_actor.post.remote(event))

    def report(progress: Progress) -> bool:
        nonlocal sent_at
        if progress.step not in (1, progress.steps) and time.monotonic() - sent_at < REPORT_SECONDS:
            return False
        sent_at = time.monotonic()
        return post(progress)

    if run.has_reached(stop):  # A worker was lost after the last save.
        return
    context, device = ray.train.get_context(), ray.train.torch.get_device()
    is_first = context.get_world_rank() == 0
    if is_first:
        post(Started(context.get_world_size()))
    os.environ["LOCAL_RANK"] = str(device.index or 0)  # DeepSpeed takes it as the number of its GPU.
    try:
        train(run, device, report, post, stop)
    except torch.OutOfMemoryError as error:
        raise RayganError(OUT_OF_MEMORY) from error
    except Exception as error:
        error.add_note(traceback.format_exc())  # Ray Train's callbacks get no traceback.
        raise
    if is_first and ray.get(progress_actor.is_growing.remote()) and not run.has_reached(stop):
        raise ResizeError
