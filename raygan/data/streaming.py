"""Reading byte ranges of a folder's files: directly from a disk, or ahead of time and cached from a URL."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from upath import UPath

from raygan.data.cache import Cache
from raygan.files import is_local, local_copy, read_range, read_whole

FETCHING_THREADS = 32  # They mostly wait for the network.
READ_AHEAD_PHOTOS = 64
Check = Callable[[bytes], object]  # Raises if the bytes are damaged, so that they are not cached.


class FolderReader:
    def __init__(self, folder: UPath, version: str) -> None:
        """`version` must change whenever a file does."""
        self.folder, self._version, self.is_remote = folder, version, not is_local(folder)
        self._cache, self._ignores_ranges = Cache(), False
        # SFTP, for one, has a single connection, which threads cannot share.
        self._turn = contextlib.nullcontext() if folder.fs.async_impl else threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return FolderReader, (self.folder, self._version)

    def read(self, name: str, check: Check) -> bytes:
        return (
            self.cached(name, lambda: _checked(self.fetch(name), check))
            if self.is_remote
            else self.fetch(name)
        )

    def read_range(self, name: str, start: int, length: int, check: Check = lambda _: None) -> bytes:
        if self.is_remote:
            return self.cached(
                f"{name} {start} {length}", lambda: _checked(self._fetch_range(name, start, length), check)
            )
        with open(f"{self.folder.path}/{name}", "rb", buffering=0) as file:  # UPath would take longer.
            file.seek(start)
            return _checked(file.read(length), check)

    def fetch(self, name: str) -> bytes:
        """A whole file, past the cache."""
        with self._turn:
            return read_whole(self.folder / name)

    def cached(self, key: str, make: Callable[[], bytes]) -> bytes:
        return self._cache.get(f"{self._version} {self.folder} {key}", make)

    def _fetch_range(self, name: str, start: int, length: int) -> bytes:
        if not self._ignores_ranges:
            try:
                with self._turn:
                    return read_range(self.folder / name, start, length)
            except ValueError:  # How fsspec reports a simple web server, which can only send whole files.
                self._ignores_ranges = True
        return read_range(local_copy(self.folder / name, self._version), start, length)


def _checked(content: bytes, check: Check) -> bytes:
    check(content)
    return content


class ReadAhead[Value]:
    """Reads a remote folder's rows in threads, before they are asked for."""

    def __init__(self, read: Callable[[int], Value], reader: FolderReader) -> None:
        self._read, self._is_remote = read, reader.is_remote
        self._expected: dict[int, Future[Value]] = {}

    @functools.cached_property
    def _threads(self) -> ThreadPoolExecutor:
        return ThreadPoolExecutor(FETCHING_THREADS)

    def expect(self, rows: Iterable[int]) -> None:
        """These rows, and no others, are kept in memory until the next call."""
        if self._is_remote:
            self._expected = {
                row: self._expected.get(row) or self._threads.submit(self._read, row)
                for row in dict.fromkeys(rows)
            }

    def __getitem__(self, row: int) -> Value:
        future = self._expected.get(row)
        return future.result() if future else self._read(row)
