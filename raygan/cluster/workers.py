"""Running the training loop in Ray Train workers."""

import contextlib
import os
import signal
import tempfile
import threading
import time
import uuid
from collections.abc import Iterator
from typing import Any

import pyarrow.fs
import ray
import ray.train
import ray.train.torch
from ray.util.queue import Queue
from upath import UPath

from raygan.cluster.connection import is_embedded
from raygan.cluster.local_backend import LocalTorchConfig
from raygan.cluster.observer import Observer
from raygan.errors import RayganError
from raygan.files import is_local, remove_folder
from raygan.parts import parts_environment
from raygan.training.environment import allocator_environment
from raygan.training.progress import Progress
from raygan.training.run import Run, Stop

REPORT_SECONDS = 0.5


def fit(
    run: Run, workers: int, resources: dict[str, float], observer: Observer, stop: Stop | None = None
) -> None:
    use_gpu = "GPU" in resources
    backend = "nccl" if use_gpu else "gloo"
    scratch = run.folder / ".ray"
    with tempfile.TemporaryDirectory(prefix="raygan-") as meeting, _relayed(observer) as queue:
        local = LocalTorchConfig(backend, meeting_file=os.path.join(meeting, "store"))
        trainer = ray.train.torch.TorchTrainer(
            lambda: _work(run, queue, stop),
            torch_config=local if is_embedded() else ray.train.torch.TorchConfig(backend),
            scaling_config=ray.train.ScalingConfig(
                num_workers=workers, use_gpu=use_gpu, resources_per_worker=resources
            ),
            run_config=_run_config(scratch, use_gpu),
        )
        try:
            with _ordinary_interrupts():
                trainer.fit()
        except ray.train.WorkerGroupError as error:
            raise _cause(error) from error
        finally:
            remove_folder(scratch)


def ray_storage(folder: UPath) -> dict[str, Any]:
    remote = None if is_local(folder) else pyarrow.fs.PyFileSystem(pyarrow.fs.FSSpecHandler(folder.fs))
    return {"storage_path": folder.path, "storage_filesystem": remote}


def _run_config(scratch: UPath, use_gpu: bool) -> ray.train.RunConfig:
    environment = (
        allocator_environment() | parts_environment() | {"DS_ACCELERATOR": "cuda" if use_gpu else "cpu"}
    )
    return ray.train.RunConfig(  # type: ignore[call-arg]  # mypy sees Train V1's.
        # The run folder is what resumes. Ray Train would silently resume any name that it has seen.
        name=f"raygan-{uuid.uuid4().hex[:12]}",
        **ray_storage(scratch),
        worker_runtime_env={"env_vars": environment},
    )


@contextlib.contextmanager
def _ordinary_interrupts() -> Iterator[None]:
    """Ray Train answers Ctrl-C by exiting as if all were well, and leaves that handler installed."""
    handler = signal.getsignal(signal.SIGINT)
    try:
        yield
    except SystemExit as error:
        raise KeyboardInterrupt from error
    finally:
        if signal.getsignal(signal.SIGINT) is not handler:
            signal.signal(signal.SIGINT, handler)


def _work(run: Run, queue: Queue, stop: Stop | None) -> None:
    # Only workers pay for importing DeepSpeed.
    from raygan.training.loop import train

    sent_at = 0.0

    def send(progress: Progress) -> None:
        # ray.train.report would hold every worker until the controller's next poll.
        nonlocal sent_at
        if progress.step in (1, progress.steps) or time.monotonic() - sent_at > REPORT_SECONDS:
            queue.put_nowait(progress)
            sent_at = time.monotonic()

    device = ray.train.torch.get_device()
    os.environ["LOCAL_RANK"] = str(device.index or 0)  # DeepSpeed takes it as the number of its GPU.
    train(run, device, send, queue.put_nowait, stop)


@contextlib.contextmanager
def _relayed(observer: Observer) -> Iterator[Queue]:
    """A queue whose progress and warnings a thread hands on, while the trainer blocks the main one."""
    queue = Queue(actor_options={"num_cpus": 0})

    def relay() -> None:
        with contextlib.suppress(ray.exceptions.RayError):
            while (news := queue.get()) is not None:
                if isinstance(news, str):
                    observer.say(news)
                else:
                    observer.progress(news)

    thread = threading.Thread(target=relay, daemon=True)
    thread.start()
    try:
        yield queue
    finally:
        with contextlib.suppress(ray.exceptions.RayError):
            queue.put(None)
            thread.join()
            queue.shutdown(force=True)


def _cause(error: ray.train.WorkerGroupError) -> Exception:
    """What to tell the user. Anything unforeseen keeps its workers' tracebacks."""
    for failure in error.worker_failures.values():
        if isinstance(failure, RayganError):
            return failure
        if isinstance(failure, OSError):
            return RayganError(f"A worker could not read or write: {failure}. The same command resumes.")
        if isinstance(getattr(failure, "health_check_failure", None), ray.exceptions.RayError):
            return RayganError("A worker died, perhaps for lack of memory. The same command resumes.")
    return RuntimeError(str(error))
