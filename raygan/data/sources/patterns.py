"""Globs and brace ranges, such as `shards/{000..099}.tar`."""

import posixpath
import re
from concurrent.futures import ThreadPoolExecutor

from upath import UPath

from raygan.data.records import File
from raygan.data.sources.listing import is_junk, plain_name
from raygan.errors import RayganError
from raygan.files import is_local, locate

MAX_MATCHES = 500_000
_ASKING_THREADS = 16


def is_pattern(location: str) -> bool:
    """A local file may have such characters in its name. In a web address, `?` starts the query."""
    name = location.partition("?")[0] if location.startswith(("http://", "https://")) else location
    if not re.search(r"[*?]|\[.+\]|\{.+(\.\.|,).+\}", name):
        return False
    path = locate(location)
    return not (is_local(path) and path.exists())


def expand(pattern: str) -> tuple[UPath, list[File]]:
    """The folder above all the matches, and the files in the order of their names."""
    import bracex

    try:
        places = bracex.expand(pattern, keep_escapes=True, limit=MAX_MATCHES)
    except bracex.ExpansionLimitException as error:
        raise RayganError(f"{pattern} names over {MAX_MATCHES:,} files, which is the limit.") from error
    root = locate(
        re.split(r"[*?\[{]", pattern, maxsplit=1)[0].rpartition("/")[0] or ("/" if pattern[0] == "/" else ".")
    )
    with ThreadPoolExecutor(_ASKING_THREADS) as pool:
        sizes = {path: size for found in pool.map(_sizes, places) for path, size in found.items()}
    names = {path: plain_name(posixpath.relpath(path.partition("?")[0], root.path)) for path in sizes}
    files = [File(name, root.fs, path, sizes[path]) for path, name in names.items() if not is_junk(name)]
    if not files:
        raise RayganError(f"No file matches {pattern}.")
    return root, sorted(files, key=lambda file: file.name)


def _sizes(place: str) -> dict[str, int]:
    path = locate(place)
    if is_pattern(place):
        found = path.fs.glob(path.path, detail=True)
        return {name: about["size"] or 0 for name, about in found.items() if about["type"] != "directory"}
    try:
        return {path.path: path.fs.size(path.path) or 0}
    except FileNotFoundError as error:
        raise RayganError(f"{place} does not exist. Check the range's ends and its leading zeros.") from error
