"""What goes into the environment of a training process."""

import os
import sys

LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"

# A step frees and takes the same large blocks again and again. By default each goes back to the
# system, and every one of its pages then faults anew.
_ALLOCATOR = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),  # The most that glibc accepts.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "THP_MEM_ALLOC_ENABLE": "1",
}


def allocator_environment() -> dict[str, str]:
    """These are read at start-up, so the process's parent must set them. The user's own values win."""
    return {name: os.environ.get(name, value) for name, value in _ALLOCATOR.items()}
