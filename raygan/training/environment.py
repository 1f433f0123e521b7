"""What goes into the environment of a training process."""

import os
import sys
from importlib.metadata import distribution
from pathlib import Path

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

# A step frees and takes the same large blocks again and again. glibc gives each back to the system, and all
# its pages then fault anew. jemalloc keeps them, on huge pages, and loses little to fragments.
# With any finite decay, however long, it gives most of them back within a step.
_JEMALLOC_SETTINGS = (
    "narenas:1,oversize_threshold:0,lg_extent_max_active_fit:20,thp:always,"
    "dirty_decay_ms:-1,muzzy_decay_ms:-1"
)


def allocator_environment(*, on_gpu: bool) -> dict[str, str]:
    """It is read at start-up, so the process's parent must set it. The user's own values win."""
    library = Path(str(distribution("ray").locate_file("ray/core/libjemalloc.so")))  # On Linux only.
    if on_gpu or not library.exists() or " " in str(library):  # LD_PRELOAD cannot quote a space.
        return {}
    own = {"LD_PRELOAD": str(library), "MALLOC_CONF": _JEMALLOC_SETTINGS}
    return {name: os.environ.get(name, value) for name, value in own.items()}
