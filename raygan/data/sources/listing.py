"""A source's files by name, whether they lie in a folder, in an archive or at a URL."""

import functools
import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import unquote

from upath import UPath

from raygan.data.records import File
from raygan.errors import RayganError
from raygan.files import is_local

MAX_FILES = 5_000_000
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".avif", ".tif", ".tiff"),
    *(".gif", ".bmp", ".ppm", ".pgm", ".heic", ".heif", ".hif"),
)
PHOTO_PATTERN = (
    rf"[^\t|]+?(?:{'|'.join(map(re.escape, PHOTO_SUFFIXES))})"  # A photo's name at the start of a line.
)
_PLAIN = str.maketrans("\\\u00a0\u202f", "/  ")
_LITTER = (".", "__MACOSX", "@eaDir", "~$", "$RECYCLE.BIN")
# A store or a run may lie inside the folder that it was made from.
_OWN_FOLDERS = ({"manifest.json", "shards"}, {"UNFINISHED"}, {"run.json", ".lock"}, {"sweep.json", ".lock"})


class Listing:
    def __init__(self, files: Iterable[File], root: UPath | None = None) -> None:
        """A table may name files outside the listing only if it has a `root`, which an archive has not."""
        self.root, self._unlisted = root, files

    @functools.cached_property
    def files(self) -> dict[str, File]:
        """Listed at first use: a table that holds its photos never needs its neighbours."""
        return {file.name: file for file in sorted(self._unlisted, key=lambda file: file.name)}

    @classmethod
    def of_folder(cls, root: UPath, enters: Callable[[str], bool] = lambda _: True) -> "Listing":
        """`enters` chooses among the folders at the top."""
        return cls(limited(_walk(root, enters), root), root)

    @functools.cached_property
    def photos(self) -> list[File]:
        return self.ending_in(*PHOTO_SUFFIXES)

    @functools.cached_property
    def photos_by_path(self) -> dict[str, list[File]]:
        """In lower case, with and without the suffix."""
        return grouped(self.photos, lambda name: (name, stem(name)))

    @functools.cached_property
    def photos_by_tail(self) -> dict[str, list[File]]:
        return grouped(self.photos, lambda name: (*tails(name), *tails(stem(name))))

    def ending_in(self, *endings: str) -> list[File]:
        return [file for name, file in self.files.items() if f"/{name.lower()}".endswith(endings)]

    def named(self, tail: str) -> File | None:
        """The least deep file whose path ends in these parts, in any letter case."""
        return min(self.ending_in(f"/{tail.lower()}"), key=lambda file: file.name.count("/"), default=None)


def limited(files: Iterable[File], source: object) -> Iterator[File]:
    for number, file in enumerate(files):
        if number == MAX_FILES:
            raise RayganError(
                f"{source} holds over {MAX_FILES:,} files, which is the limit. Use Parquet tables."
            )
        yield file


def plain_name(name: str) -> str:
    """With forward slashes, plain spaces, and accents composed, which macOS leaves apart."""
    return posixpath.normpath(unicodedata.normalize("NFC", name).translate(_PLAIN))


def is_absolute(path: str) -> bool:
    return bool(re.match(r"/|[A-Za-z]:/", path))


def is_junk(name: str) -> bool:
    return any(part.startswith(_LITTER) and part != ".." for part in name.split("/"))


def stem(name: str) -> str:
    return posixpath.splitext(name)[0]


def tails(name: str) -> list[str]:
    """a/b/c, b/c and c."""
    parts = name.split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]


def grouped(files: Iterable[File], keys: Callable[[str], Iterable[str]]) -> dict[str, list[File]]:
    """Under each of their names' keys, in lower case."""
    groups = defaultdict(list)
    for file in files:
        for key in set(keys(file.name.lower())):
            groups[key].append(file)
    return dict(groups)


def _walk(root: UPath, enters: Callable[[str], bool]) -> Iterator[File]:
    storage, links_seen = root.fs, {Path(root.path).resolve()} if is_local(root) else set()
    folders = [(root.path, "")]
    while folders:
        folder, prefix = folders.pop()
        try:
            entries = {
                entry["name"].rstrip("/").rpartition("/")[2]: entry for entry in storage.ls(folder, True)
            }
        except Exception as error:
            is_refused = isinstance(error, FileNotFoundError | PermissionError) or getattr(
                error, "status", 0
            ) in (401, 403, 405)
            if is_refused and prefix == "" and not is_local(root):
                return  # A web server need not list its files.
            raise
        if prefix and any(marks <= entries.keys() for marks in _OWN_FOLDERS):
            continue
        for name, entry in entries.items():
            path, is_folder = entry["name"], entry["type"] == "directory"
            if is_junk(name) or path.rstrip("/") == folder.rstrip("/"):
                continue
            if entry.get("islink") and (target := Path(path).resolve()).is_dir():
                if target in links_seen or Path(folder).resolve().is_relative_to(target):
                    continue
                links_seen.add(target)
                is_folder = True
            name = unquote(name) if root.protocol.startswith("http") else name
            if is_folder and (prefix or enters(name)):
                folders.append((path, f"{prefix}{name}/"))
            elif not is_folder and (entry["type"] == "file" or entry.get("islink")):
                yield File(plain_name(prefix + name), storage, path, entry["size"] or 0)
