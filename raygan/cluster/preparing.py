"""Preparing a store: on this machine's cores, or with Ray Data on a cluster's."""

import contextlib
import functools
import itertools
import logging
import pickle
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from upath import UPath

from raygan.cluster.connection import connected, is_elastic
from raygan.cluster.observer import Observer
from raygan.cluster.waiting import wait_while
from raygan.data.cleaning import Cleaned, clean_here
from raygan.data.prepare import is_store, prepare
from raygan.data.records import PHOTO_SIDE, Item, Record
from raygan.data.sources import read_source
from raygan.data.staging import STAGING, Shard, Staged, Staging, Workers, staging_in
from raygan.data.store import Store
from raygan.files import is_storage_error

BLOCK_PHOTOS, BLOCK_BYTES = 128, 8 * 2**20
# A source is a stream, and may be larger than the cluster's memory, so Ray Data gets a window at a time.
WINDOW_BYTES, WINDOW_BLOCKS = 256 * 2**20, 256
# While the cluster has no free core, the driver does this many blocks and then checks again.
BLOCKS_HERE = 8
RELEASE_SECONDS = 10


def prepare_anywhere(items: Iterable[Item], out: UPath, observer: Observer, photo_side: int) -> Store:
    workers = ClusterWorkers() if is_elastic() else Workers()
    return prepare(items, out, observer.photo_prepared, workers, photo_side=photo_side)


def prepare_and_summarise(items: Iterable[Item], out: UPath, observer: Observer, photo_side: int) -> Store:
    store = prepare_anywhere(items, out, observer, photo_side)
    for line in store.summary():
        observer.say(line)
    return store


def store_from(data: str, out: UPath, observer: Observer, photo_side: int = PHOTO_SIDE) -> Store:
    """Opens `data` if it is a store, and otherwise prepares it at `out`."""
    if is_store(data):
        return Store(data)
    return prepare_and_summarise(read_source(data, say=observer.say), out, observer, photo_side)


class ClusterWorkers(Workers):
    """The nodes clean the photos and write the shards, and the driver gets only names and captions.

    They fetch the photos that are at a URL. If the store is on a disk that they lack, the driver writes it.
    """

    def staging(self, store: UPath) -> contextlib.AbstractContextManager[Staging]:
        return staging_in(store / STAGING, store)

    def stage(self, items: Iterable[Item], photo_side: int, staging: Staging) -> Iterator[Staged]:
        blocks = _blocks(items, lambda item: (1, len(item.image) if isinstance(item, Record) else 0))
        for staged, unstaged in _in_order(functools.partial(_stage, photo_side, staging), blocks):
            yield from staged or staging.add(unstaged)

    def write(self, shards: Iterable[Shard], staging: Staging) -> Iterator[int]:
        blocks = _blocks(shards, lambda shard: (len(shard.rows), 0))
        for checksums, unwritten in _in_order(functools.partial(_write, staging), blocks):
            yield from checksums or map(staging.write, unwritten)


def _stage(photo_side: int, staging: Staging, items: list[Item]) -> tuple[list[Staged], list[Cleaned]]:
    cleaned = list(clean_here(items, photo_side))
    return (list(staging.add(cleaned)), []) if staging.is_reachable() else ([], cleaned)


def _write(staging: Staging, shards: list[Shard]) -> tuple[list[int], list[Shard]]:
    return (list(map(staging.write, shards)), []) if staging.is_reachable() else ([], shards)


def _in_order[Result](work: Callable[[Any], Result], blocks: Iterator[bytes]) -> Iterator[Result]:
    """Each block's result. The order makes the store the same for any cluster."""
    with connected(), contextlib.ExitStack() as stack:
        for number in itertools.count():
            has_cores = _has_free_core()
            if not (window := _next_window(blocks, WINDOW_BLOCKS if has_cores else BLOCKS_HERE)):
                return
            if number == 1 and not has_cores:  # A smaller source is done before a node could start.
                stack.callback(_ask_for_nodes())
            if len(window) > 1 and has_cores:
                yield from _map_window(work, window)
                # Ray keeps a finished task's core for a moment, which would look like someone else's work.
                wait_while(lambda: not _has_free_core(), time.monotonic() + RELEASE_SECONDS, 0.05)
            else:  # Quicker here than waiting for Ray Data to start or to find a core.
                yield from (work(pickle.loads(block)) for block in window)


def _has_free_core() -> bool:
    import ray

    return ray.available_resources().get("CPU", 0) >= 1


def _ask_for_nodes() -> Callable[[], object]:
    """A task that waits for a core makes the autoscaler start a node. Gives a call that withdraws it."""
    import ray

    waiting: Any = ray.remote(num_cpus=1)(lambda: None).remote()
    return lambda: ray.cancel(waiting)


def _blocks[Job](jobs: Iterable[Job], measure: Callable[[Job], tuple[int, int]]) -> Iterator[bytes]:
    """`measure` gives a job's photos and bytes."""
    block, photos, size = [], 0, 0
    for job in jobs:
        block.append(job)
        own_photos, own_size = measure(job)
        photos, size = photos + own_photos, size + own_size
        if photos >= BLOCK_PHOTOS or size >= BLOCK_BYTES:
            yield pickle.dumps(block)
            block, photos, size = [], 0, 0
    if block:
        yield pickle.dumps(block)


def _next_window(blocks: Iterator[bytes], most: int) -> list[bytes]:
    window, size = [], 0
    for block in itertools.islice(blocks, most):
        window.append(block)
        if (size := size + len(block)) >= WINDOW_BYTES:
            break
    return window


def _map_window[Result](work: Callable[[Any], Result], window: list[bytes]) -> Iterator[Result]:
    import ray.data

    logging.getLogger("ray.data").setLevel(logging.ERROR)
    blocks = ray.data.from_items([{"block": block} for block in window], override_num_blocks=len(window))
    blocks.context.execution_options.preserve_order = True
    blocks.context.enable_progress_bars = False
    for row in blocks.map(lambda row: _map_block(work, row)).iter_rows():
        result = pickle.loads(row["block"])
        if isinstance(result, str):
            raise OSError(f"A node could not read the source or write the store: {result}")
        yield result


def _map_block(work: Callable[[Any], object], row: dict[str, Any]) -> dict[str, bytes]:
    """A storage error comes back as its message, since Ray Data would print its traceback."""
    try:
        return {"block": pickle.dumps(work(pickle.loads(row["block"])))}
    except Exception as error:
        if not is_storage_error(error):
            raise
        return {"block": pickle.dumps(str(error))}
