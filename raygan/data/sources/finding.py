"""From the names in a table to the photos' files."""

import posixpath
from collections.abc import Collection

from raygan.data.records import File
from raygan.data.sources.listing import Listing, is_absolute, plain_name, stem, tails
from raygan.data.sources.split_names import SplitFolders, split_in_name
from raygan.files import is_local

ABSENT, AMBIGUOUS = "listed, but the photo is absent", "several photos have that name"
ELSEWHERE = "the photo is at another address; download it first"
_USUAL_FOLDERS = ("images", "photos", "img", "imgs")


def find_photos(
    names: Collection[str], table: File, images: Listing, split_folders: SplitFolders
) -> dict[str, File | str]:
    """Each name's file, or why it has none.

    One lookup rule applies to the whole table, so a missing photo never matches one in another folder.
    """
    found: dict[str, File | str] = {name: _at_address(name, images) for name in names if "://" in name}
    paths = {name: plain_name(name) for name in names if name not in found}
    outside = {name: path for name, path in paths.items() if is_absolute(path) or path.startswith("../")}
    home = posixpath.dirname(table.name)
    if not images.photos and images.root and not is_local(images.root):
        outside = paths  # A web server need not list its files.
    reached = {
        name: file for name, path in outside.items() if (file := _reach(posixpath.join(home, path), images))
    }
    if reached:
        found |= dict.fromkeys(outside, ABSENT) | reached
    elif absolute := [posixpath.dirname(f"/{path}") for path in outside.values() if is_absolute(path)]:
        # The table was written on another machine, so only the part in which its paths differ counts.
        common = f"{posixpath.commonpath(absolute).strip('/')}/"
        paths |= {name: path.lstrip("/").removeprefix(common) for name, path in outside.items()}
    paths = {name: path for name, path in paths.items() if name not in found}

    whole = images.photos_by_path
    own = _in_own_split(paths.values(), table, images, split_folders)
    if own and not any(path.lower() in whole for path in _under(home, paths).values()):
        return found | {name: _choose(path, own) for name, path in paths.items()}
    folders = (home, stem(table.name), *(posixpath.join(home, folder) for folder in _USUAL_FOLDERS), "")
    readings = (_under(top, paths) for top in folders)
    best = max(readings, key=lambda reading: sum(path.lower() in whole for path in reading.values()))
    if any(path.lower() in whole for path in best.values()):
        return found | {name: _choose(path, whole) for name, path in best.items()}
    ends = images.photos_by_tail
    if not any(path.lower() in ends for path in paths.values()):
        # The paths may start above the source, as in `data/birds/a.jpg`.
        shared = posixpath.commonpath([posixpath.dirname(f"/{path}") for path in paths.values()] or ["/"])[1:]
        tops = [shared.removesuffix(tail) for tail in tails(shared)[1:]]
        tops += [f"{shared}/"] * (images.root is None or images.root.name == posixpath.basename(shared))
        readings = ({name: path.removeprefix(top) for name, path in paths.items()} for top in tops)
        best = next((each for each in readings if any(path.lower() in whole for path in each.values())), {})
        if best:
            return found | {name: _choose(path, whole) for name, path in best.items()}
    chosen = {name: _choose(path, ends) for name, path in paths.items()}
    return found | {
        name: ABSENT if _has_own_table(file, table, images) else file for name, file in chosen.items()
    }


def _under(top: str, paths: dict[str, str]) -> dict[str, str]:
    return {name: posixpath.normpath(posixpath.join(top, path)) for name, path in paths.items()}


def _in_own_split(
    paths: Collection[str], table: File, images: Listing, folders: SplitFolders
) -> dict[str, list[File]]:
    """The 1.jpg of test.csv is the one in `test_images`, though `images` may have one too."""
    if (split := split_in_name(table.name)) not in folders.splits:
        return {}
    return {
        path: own
        for path in map(str.lower, paths)
        if (
            own := [
                file for file in images.photos_by_tail.get(path, []) if folders.split_of(file.name) == split
            ]
        )
    }


def _has_own_table(photo: File | str, table: File, images: Listing) -> bool:
    """Where each folder has a table of one name, none describes the photos of another."""
    if isinstance(photo, str):
        return False
    own = posixpath.join(posixpath.dirname(photo.name), posixpath.basename(table.name))
    return own != table.name and own in images.files


def _choose(path: str, files: dict[str, list[File]]) -> File | str:
    found = files.get(path.lower(), [])
    if 1 < len(found) <= 8:  # They may differ in case alone.
        found = [file for file in found if f"/{file.name}".endswith(f"/{path}")] or found
    return found[0] if len(found) == 1 else AMBIGUOUS if found else ABSENT


def _reach(path: str, images: Listing) -> File | None:
    """A table in an archive reaches nothing outside it, and one at a URL nothing on this machine."""
    if images.root is None:
        return None
    if not is_local(images.root):
        return (
            None
            if path.startswith(("/", "../"))
            else File(path, images.root.fs, (images.root / path).path, 0)
        )
    storage, whole = images.root.fs, posixpath.normpath(posixpath.join(images.root.path, path))
    name = whole.removeprefix(f"{images.root.path}/")
    return (
        File(name, storage, whole, storage.size(whole))
        if "\0" not in whole and storage.isfile(whole)
        else None
    )


def _at_address(url: str, images: Listing) -> File | str:
    """Only in the source's own bucket or on its own server."""
    root = images.root
    if root is None or is_local(root) or url.split("/")[:3] != str(root).split("/")[:3]:
        return ELSEWHERE
    return File(url.removeprefix(f"{str(root).rstrip('/')}/"), root.fs, url, 0)
