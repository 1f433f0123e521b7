"""Paths that are local or fsspec URLs, atomic writes, and versioned JSON documents."""

import contextlib
import functools
import hashlib
import json
import os
import tempfile
import uuid
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock
from pydantic import ByteSize, TypeAdapter, ValidationError
from upath import UPath
from upath.implementations.cloud import CloudPath

from raygan.errors import RayganError

_CLIENTS = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure")
CACHE_SIZE, DEFAULT_CACHE_SIZE = "RAYGAN_CACHE_SIZE", "20GB"
Location = str | os.PathLike[str] | UPath


def locate(location: Location) -> UPath:
    """The absolute form of a path or URL, so that it means the same to every worker."""
    try:
        path = UPath(location)
        if is_local(path):
            return UPath(Path(path.path).expanduser().absolute())
        if isinstance(path, CloudPath):
            path = UPath(path, use_listings_cache=False)  # Other machines write there.
        _ = path.fs  # Fails now, not at first use, if the protocol's package is missing.
    except (ImportError, ValueError) as error:
        raise RayganError(f"Cannot open {location}: {error}") from error
    return path


def cache_folder() -> UPath:
    """Its contents can be recomputed, so a temporary folder is used if it cannot be written."""
    folder = locate(os.environ.get("RAYGAN_CACHE", "~/.cache/raygan"))
    try:
        if is_local(folder):
            make_folder(folder)
            tempfile.TemporaryFile(dir=folder.path).close()
    except OSError:
        return locate(_temporary_cache().name)
    return folder


def cache_size() -> int:
    """The most bytes that a machine keeps of the stores and layouts that it streams."""
    stated = os.environ.get(CACHE_SIZE) or DEFAULT_CACHE_SIZE
    try:
        return TypeAdapter(ByteSize).validate_python(stated)
    except ValidationError as error:
        raise RayganError(f"{CACHE_SIZE}={stated} is not a size. Give one such as 500MB or 20GB.") from error


@functools.cache
def _temporary_cache() -> tempfile.TemporaryDirectory[str]:
    """Removed when this process ends."""
    return tempfile.TemporaryDirectory(prefix="raygan-cache-")


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def read_whole(path: UPath) -> bytes:
    """For a file that may be replaced meanwhile. An object store fails an open file's read if it is."""
    return path.fs.cat_file(path.path)


def read_range(path: UPath, start: int, length: int) -> bytes:
    return path.fs.cat_file(path.path, start=start, end=start + length)


def make_folder(folder: UPath) -> None:
    # An object store has no folders, and asking for one would create a misspelt bucket.
    if not isinstance(folder, CloudPath):
        folder.mkdir(parents=True, exist_ok=True)


def write_atomically(path: UPath, content: bytes) -> None:
    """Readers see the old file or the whole new one, even if this process is killed."""
    make_folder(path.parent)
    if isinstance(path, CloudPath):
        path.fs.pipe_file(path.path, content)  # An object store shows an upload only once it is whole.
        return
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        if is_local(path):
            with open(partial.path, "wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            os.replace(partial.path, path.path)
        else:
            path.fs.pipe_file(partial.path, content)
            path.fs.mv(partial.path, path.path)
            if partial.exists():  # WebHDFS, for one, refuses silently.
                raise OSError(
                    f"{path} cannot be replaced in one step. Mount its folder, or use an object store."
                )
    finally:
        partial.unlink(missing_ok=True)


def is_partial(name: str) -> bool:
    return name.startswith(".") and name.endswith(".partial")


def remove_partial_files(folder: UPath) -> None:
    """Removes what interrupted atomic writes left. Nothing else may be writing to the folder."""
    for partial in () if isinstance(folder, CloudPath) else folder.rglob(".*.partial"):
        partial.unlink()


def remove_folder(folder: UPath) -> None:
    if folder.exists():
        folder.fs.rm(folder.path, recursive=True)


def copy_tree(source: UPath, target: UPath) -> None:
    """By reading and writing, since SFTP and others cannot copy. In the order of the names."""
    if source.is_dir():
        for child in sorted(source.iterdir()):
            copy_tree(child, target / child.name)
    elif source.exists():
        write_atomically(target, read_whole(source))


def local_copy(path: UPath, version: str) -> UPath:
    """A file on this machine. Each machine fetches a version of a remote file once."""
    if is_local(path):
        return path
    copy = cache_folder() / "fetched" / hashlib.sha256(f"{version} {path}".encode()).hexdigest()[:32]
    with FileLock(f"{copy.path}.lock"):
        if not copy.exists():
            write_atomically(copy, read_whole(path))
    return copy


def is_storage_error(error: BaseException) -> bool:
    """The cloud clients' errors, for a lost connection or missing credentials, are not OSErrors."""
    return isinstance(error, OSError) or type(error).__module__.startswith(_CLIENTS)


@dataclass(frozen=True)
class Format:
    """The JSON file that marks a folder as a store, a run or a model, and states its version."""

    kind: str
    filename: str
    version: int
    # For each version, a function that upgrades its document to the next one, in place.
    upgrades: Mapping[int, Callable[[dict[str, Any]], object]] = field(default_factory=dict)

    def is_in(self, folder: UPath) -> bool:
        return folder.is_dir() and (folder / self.filename).is_file()

    def write(self, folder: UPath, content: dict[str, Any]) -> None:
        document = {"format": f"raygan-{self.kind}", "format_version": self.version, **content}
        text = json.dumps(document, indent=1, ensure_ascii=False)
        write_atomically(folder / self.filename, f"{text}\n".encode())

    def read(self, folder: UPath) -> dict[str, Any]:
        path = folder / self.filename
        if not self.is_in(folder):
            raise RayganError(f"{folder} is not a raygan {self.kind}: it has no {self.filename}.")
        try:
            document = json.loads(read_whole(path))
            kind, version = document.pop("format"), int(document.pop("format_version"))
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise RayganError(f"{path} is damaged, or is not from a raygan {self.kind}: {error}") from error
        if kind != f"raygan-{self.kind}":
            raise RayganError(f"{path} is not from a raygan {self.kind}: its format is {kind!r}.")
        if version > self.version:
            raise RayganError(
                f"{folder} has {self.kind} format version {version}, and this raygan reads up to "
                f"version {self.version}. Upgrade raygan."
            )
        for older in range(version, self.version):
            with contextlib.suppress(KeyError, TypeError):  # Validation names the damaged place.
                self.upgrades[older](document)
        return document
