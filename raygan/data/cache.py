"""A disk cache of bounded size, which all of a machine's processes share."""

import contextlib
import hashlib
import os
import shutil
import zlib
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock

from raygan.files import cache_folder, cache_size

# Each has its share of the size and its own lock, so that eviction is brief and holds up few writers.
BUCKETS = 16
FILL_AFTER_EVICTION = 0.8
LEFT_FREE_BYTES = 2**30  # A full disk would fail the next checkpoint.
_BLOCK_BYTES, _CHECKSUM_BYTES = 4096, 4
_LOCK_SECONDS = 1


class Cache:
    """Evicts the least recently used entries. It only saves time, so a failure to write is no error."""

    def __init__(self) -> None:
        self._folder = Path(cache_folder().path) / "stores"
        self._bucket_bytes = cache_size() // BUCKETS

    def get(self, key: str, fetch: Callable[[], bytes]) -> bytes:
        digest = hashlib.sha256(key.encode()).digest()
        file = self._folder / str(digest[0] % BUCKETS) / digest[:16].hex()
        with contextlib.suppress(OSError):
            entry = file.read_bytes()
            content = entry[_CHECKSUM_BYTES:]
            if entry[:_CHECKSUM_BYTES] == _checksum(content):  # Or a kill or a power cut tore it.
                os.utime(file)
                return content
        content = fetch()
        with contextlib.suppress(OSError):
            self._add(file, _checksum(content) + content)
        return content

    def _add(self, file: Path, entry: bytes) -> None:
        bucket, size = file.parent, _size_on_disk(len(entry))
        if size > self._bucket_bytes:
            return
        bucket.mkdir(parents=True, exist_ok=True)
        total_file, lock = bucket.with_suffix(".bytes"), FileLock(bucket.with_suffix(".lock"))
        with lock.acquire(_LOCK_SECONDS, poll_interval=0.002):
            if shutil.disk_usage(bucket).free < LEFT_FREE_BYTES:
                return
            total_file.touch()
            with total_file.open("r+b") as total:
                used = int.from_bytes(total.read())
                if not used or used + size > self._bucket_bytes:
                    used = _evict(bucket, int(FILL_AFTER_EVICTION * (self._bucket_bytes - size)))
                total.seek(0)
                total.write((used + size).to_bytes(8))  # First, so that a kill never leaves it too low.
            file.write_bytes(entry)


def _evict(bucket: Path, most_bytes: int) -> int:
    """Gives the bytes that are left."""
    with os.scandir(bucket) as files:
        entries = sorted((file.stat().st_mtime_ns, file.stat().st_size, file.path) for file in files)
    used = sum(_size_on_disk(size) for _, size, _ in entries)
    for _, size, path in entries:
        if used <= most_bytes:
            break
        os.unlink(path)
        used -= _size_on_disk(size)
    return used


def _size_on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _checksum(content: bytes) -> bytes:
    return zlib.crc32(content).to_bytes(_CHECKSUM_BYTES)
