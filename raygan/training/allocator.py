"""Allocator settings for a training process. They are read at start-up, so its parent must set them."""

import os

# A step frees and takes the same large blocks again and again. By default each goes back to the
# system, and every one of its pages then faults anew.
_SETTINGS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),  # The most that glibc accepts.
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
    "THP_MEM_ALLOC_ENABLE": "1",
}


def allocator_environment() -> dict[str, str]:
    return {name: os.environ.get(name, value) for name, value in _SETTINGS.items()}
