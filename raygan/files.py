"""Paths that are local or fsspec URLs, atomic writes, and versioned JSON documents."""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import filelock
from upath import UPath

from raygan.errors import RayganError

LOCK = ".lock"
Location = str | os.PathLike[str] | UPath


def locate(location: Location) -> UPath:
    """The absolute form of a path or URL, so that it means the same to every worker."""
    try:
        path = UPath(location)
        if is_local(path):
            return UPath(Path(path.path).expanduser().absolute())
        _ = path.fs  # Fails now, not at first use, if the protocol's package is missing.
    except (ImportError, ValueError) as error:
        raise RayganError(f"Cannot open {location}: {error}") from error
    return path


def cache_folder() -> UPath:
    """Holds only what can be made again."""
    return locate(os.environ.get("RAYGAN_CACHE", "~/.cache/raygan"))


def is_local(path: UPath) -> bool:
    return path.protocol in ("", "file", "local")


def write_atomically(path: UPath, content: bytes) -> None:
    """Readers see the old file or the whole new one, even if this process is killed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if not is_local(path):
        path.write_bytes(content)  # An object store shows an upload only once it is whole.
        return
    partial = Path(path.path).with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path.path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: UPath) -> None:
    """What killed atomic writes left under a folder that nothing else is writing to."""
    for partial in folder.rglob(".*.partial"):
        partial.unlink()


def remove_folder(folder: UPath) -> None:
    if folder.exists():
        folder.fs.rm(folder.path, recursive=True)


@contextlib.contextmanager
def held(folder: UPath) -> Iterator[None]:
    """Lock a local folder. One that a refusal leaves with nothing in it is removed again."""
    if not is_local(folder):
        yield
        return
    existed = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock((folder / LOCK).path, blocking=False).acquire()
    except filelock.Timeout as error:
        raise RayganError(f"Another command is training in {folder}. Wait for it, or stop it.") from error
    with lock:
        remove_partial_files(folder)
        try:
            yield
        finally:
            if [path.name for path in folder.iterdir()] == [LOCK]:
                (folder / LOCK).unlink()
                if not existed:
                    folder.rmdir()


@dataclass(frozen=True)
class Format:
    """The JSON file that marks a folder as a store, a run or a model, and states its version."""

    kind: str
    filename: str
    version: int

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
            document = json.loads(path.read_bytes())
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
        return document
