"""Joining the cluster that RAY_ADDRESS names, or starting a Ray that is confined to this machine."""

import contextlib
import logging
import os
import secrets
import site
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

from raygan.cluster.ray_internals import (
    held_cpus,
    is_started_by_this_program,
    loopback_addresses,
    own_process_groups,
)
from raygan.cluster.signals import handling_stops, stop_at_once
from raygan.environment import LOOPBACK, temporary_environment
from raygan.errors import RayganError
from raygan.files import is_local, locate

_EMBEDDED_MARK = "RAYGAN_EMBEDDED_RAY"  # In the environment, so that its workers know too.
_TOKEN = secrets.token_hex(32)  # Ray keeps the first that it reads, so a later Ray here needs the same.
_EMBEDDED_SPEED = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # The end of training is noticed at the next check.
    "RAY_worker_niceness": "0",  # At Ray's 15, any other busy program all but stops the step.
}
_TURN = threading.RLock()


def has_cluster() -> bool:
    return os.environ.get("RAY_ADDRESS", "") not in ("", "local") or _is_connected()


def _is_connected() -> bool:
    ray = sys.modules.get("ray")
    return bool(ray and ray.is_initialized())


def has_accelerators() -> bool:
    """Whether the papers' sizes and counts are the right defaults."""
    from raygan.devices import find_gpus

    return is_elastic() or find_gpus().usable > 0


def is_elastic() -> bool:
    """Whether the Ray in use is a cluster of the user's, whose nodes can come and go."""
    return has_cluster() and not (is_embedded() or _is_programs_own())


def is_shared_with_caller() -> bool:
    """Whether the user's program may keep some of the cores until raygan's work has ended."""
    return _is_connected() and not is_embedded() and (_is_programs_own() or held_cpus() > 0)


def _is_programs_own() -> bool:
    return _is_connected() and is_started_by_this_program()


def is_embedded() -> bool:
    """Whether the Ray in use is one that `connected` started."""
    return _EMBEDDED_MARK in os.environ


def refuse_temporary_output(out: str) -> None:
    folder, here = locate(out), Path.cwd()
    in_job_copy = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ and "working_dir_files" in here.parts
    if in_job_copy and is_local(folder) and Path(folder.path).is_relative_to(here):
        raise RayganError(
            f"{out} would be lost with the job's temporary folder. Give an absolute path or a URL."
        )


def confining_environment(home: Path) -> dict[str, str]:
    """Environment variables that keep Ray on loopback. `home` is a temporary stand-in for the user's."""
    # Even with usage statistics off, Ray asks the cloud metadata addresses where it is, unless this exists.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    return {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "disabled://",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # Or Ray trades loopback for a real address, on Linux too.
        "RAY_AUTH_TOKEN": os.environ.get("RAY_AUTH_TOKEN") or _TOKEN,
        "GLOO_SOCKET_IFNAME": LOOPBACK,
        "NCCL_SOCKET_IFNAME": LOOPBACK,
    }


@contextlib.contextmanager
def in_turn() -> Iterator[None]:
    """Unless the user has connected to Ray, threads take turns: one would shut it down under another."""
    with _TURN:
        if not _is_connected():
            yield
            return
    yield


@contextlib.contextmanager
def connected() -> Iterator[None]:
    """Joins the cluster or starts an embedded Ray, and undoes that on exit."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(handling_stops(stop_at_once))  # On exit, it puts back the program's own handlers.
        if has_cluster():
            _join(stack)
        else:
            _start_embedded(stack)
        stack.enter_context(handling_stops(stop_at_once))  # Ray answers SIGTERM with a stack trace.
        yield


def joined_cluster() -> contextlib.AbstractContextManager[None]:
    """Connects only if there is a cluster. An embedded Ray is slow to start, so it waits for the checks."""
    return connected() if has_cluster() else contextlib.nullcontext()


def _join(stack: contextlib.ExitStack) -> None:
    import ray

    if not ray.is_initialized():
        try:
            ray.init(logging_level=logging.ERROR, log_to_driver=False)
        except ConnectionError as error:
            raise RayganError(
                f"No Ray cluster answers at RAY_ADDRESS={os.environ['RAY_ADDRESS']}. Unset it to train here."
            ) from error
        stack.callback(ray.shutdown)


def _start_embedded(stack: contextlib.ExitStack) -> None:
    real_home = str(Path.home())
    scratch_home = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="raygan-")))
    stack.enter_context(
        temporary_environment(confining_environment(scratch_home) | _EMBEDDED_SPEED | {_EMBEDDED_MARK: "1"})
    )
    import ray

    from raygan.devices import find_gpus

    # Ray never removes its logs. Its sockets' paths must be short, which macOS's own temporary folder is not.
    parent = "/tmp" if sys.platform == "darwin" else None
    logs = stack.enter_context(tempfile.TemporaryDirectory(prefix="", dir=parent, ignore_cleanup_errors=True))
    stack.enter_context(temporary_environment({"RAY_TMPDIR": os.environ.get("RAY_TMPDIR", logs)}))
    stack.enter_context(loopback_addresses())
    stack.callback(ray.shutdown, wait_for_processes=True)
    with own_process_groups():
        ray.init(
            address="local",
            num_gpus=find_gpus().usable,  # Ray would count those that torch cannot use, too.
            include_dashboard=False,
            object_store_memory=256 * 2**20,  # Batches and weights never pass through it.
            logging_level=logging.ERROR,
            log_to_driver=False,
            runtime_env={"env_vars": {"HOME": real_home}},  # For the user's credentials and model cache.
        )
    os.environ["HOME"] = real_home
