"""Bounding the editor's memory, which grows with the pixels of the photos that it holds."""

import asyncio
from collections.abc import Callable, Coroutine
from typing import Any

from raygan.data.photos import MAX_PIXELS

# An edit this small skips the queue. A replica takes too few requests for these to add up to much.
SMALL_PIXELS = 2_500_000
# Read at start-up, by jemalloc and by glibc. Unlike a training worker, the editor gives freed memory back.
ALLOCATOR_SETTINGS = {
    "MALLOC_CONF": "narenas:1,oversize_threshold:0,thp:always,background_thread:true,dirty_decay_ms:5000",
    "MALLOC_MMAP_THRESHOLD_": str(2**20),
}


class PixelBudget:
    """Starts large edits in order of arrival, while together they have at most `MAX_PIXELS`."""

    def __init__(self) -> None:
        self._running: dict[asyncio.Task[Any], int] = {}
        self._queue = asyncio.Lock()

    async def run[Result](self, pixels: int, edit: Callable[[], Coroutine[Any, Any, Result]]) -> Result:
        if pixels <= SMALL_PIXELS:
            return await edit()
        async with self._queue:
            while self._running and sum(self._running.values()) + pixels > MAX_PIXELS:
                await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)
            task = asyncio.create_task(edit())
            self._running[task] = pixels
            task.add_done_callback(self._running.pop)
        # If the client hangs up, a thread still holds the photo, so its pixels count until the edit ends.
        return await asyncio.shield(task)
