"""Environment variables, for worker processes and for libraries that read no other settings."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from importlib.metadata import distribution
from pathlib import Path

from raygan.files import CACHE_SIZE
from raygan.parts import parts_environment

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

# A step frees and takes the same large blocks again and again. glibc gives each back to the system, and all
# its pages then fault anew. jemalloc keeps them, on huge pages, and loses little to fragments.
# With any finite decay, however long, it gives most of them back within a step.
_JEMALLOC_SETTINGS = (
    "narenas:1,oversize_threshold:0,lg_extent_max_active_fit:20,thp:always,"
    "dirty_decay_ms:-1,muzzy_decay_ms:-1"
)
# How long a thread spins for another before it sleeps. At OpenMP's 300,000, a step beside one busy program
# spends nearly all its time spinning for a thread that is not running.
_SPINS = "1000"


def worker_environment(*, on_gpu: bool) -> dict[str, str]:
    """It is read at start-up, so the process's parent must set it."""
    common = parts_environment() | cache_environment()
    if on_gpu:
        return common | {"DS_ACCELERATOR": "cuda"}
    # Ray leaves a node's GPUs visible to workers that ask for none.
    return (
        common
        | {"DS_ACCELERATOR": "cpu", "CUDA_VISIBLE_DEVICES": ""}
        | _allocator()
        | {"GOMP_SPINCOUNT": os.environ.get("GOMP_SPINCOUNT", _SPINS)}
    )


def cache_environment() -> dict[str, str]:
    """A cache size that the command is given holds on every node."""
    return {CACHE_SIZE: os.environ[CACHE_SIZE]} if CACHE_SIZE in os.environ else {}


@contextlib.contextmanager
def temporary_environment(values: Mapping[str, str]) -> Iterator[None]:
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def _allocator() -> dict[str, str]:
    """The user's own values win."""
    library = Path(str(distribution("ray").locate_file("ray/core/libjemalloc.so")))  # On Linux only.
    if not library.exists() or " " in str(library):  # LD_PRELOAD cannot quote a space.
        return {}
    own = {"LD_PRELOAD": str(library), "MALLOC_CONF": _JEMALLOC_SETTINGS}
    return {name: os.environ.get(name, value) for name, value in own.items()}
