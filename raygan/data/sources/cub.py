"""CUB-200-2011 with its captions, in the layout that the AttnGAN family's code reads."""

import io
import pickle
from collections.abc import Iterator
from typing import NoReturn

from upath import UPath

from raygan.data.records import Box, Record, Skipped
from raygan.errors import RayganError

LOOKS_FOR = "a CUB_200_2011 folder"
SPLITS = ("train", "test")


def recognises(path: UPath) -> bool:
    return path.is_dir() and (_root(path) / "CUB_200_2011" / "images.txt").is_file()


def read(path: UPath) -> Iterator[Record | Skipped]:
    root = _root(path)
    dataset = root / "CUB_200_2011"
    texts = next((root / name for name in ("text", "text_c10") if (root / name).is_dir()), None)
    if texts is None:
        raise RayganError(f"{root} has no text folder. CUB's captions ship apart: unpack them there.")
    splits = {name: split for split in SPLITS for name in _listed_names(root / split / "filenames.pickle")}
    boxes = _boxes(dataset)
    photos = {
        f"{photo.parent.name}/{photo.stem}": photo
        for photo in (dataset / "images").glob("*/*")
        if photo.suffix.lower() == ".jpg" and not photo.name.startswith(".")
    }
    for name in sorted(splits.keys() | photos.keys()):
        if name not in photos:
            yield Skipped(name, "listed, but the photo is absent")
        elif name not in splits:
            yield Skipped(name, "in neither split's list")
        elif name not in boxes:
            yield Skipped(name, "no bounding box")
        else:
            yield _record(name, splits[name], photos[name], texts / f"{name}.txt", boxes[name])


def _root(path: UPath) -> UPath:
    return path.parent if path.name == "CUB_200_2011" and (path / "images.txt").is_file() else path


def _record(name: str, split: str, photo: UPath, text: UPath, box: Box) -> Record | Skipped:
    try:
        captions = text.read_text(encoding="utf-8-sig").splitlines()
    except FileNotFoundError:
        return Skipped(name, "no caption file")
    except UnicodeDecodeError:
        return Skipped(name, "the caption file is not UTF-8")
    label = name.partition("/")[0]
    return Record(name, split, photo.read_bytes(), captions, label, box, crop_to_box=True)


class _PlainUnpickler(pickle.Unpickler):
    """Builds lists and strings, and imports nothing, so nothing in the file gets to run."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def _listed_names(path: UPath) -> list[str]:
    if not path.is_file():
        raise RayganError(f"{path} is missing. It holds the papers' split and ships with CUB's captions.")
    try:
        names = _PlainUnpickler(io.BytesIO(path.read_bytes()), encoding="utf-8").load()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise RayganError(f"{path} is not a plain list of names: {error}.") from error
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise RayganError(f"{path} is not a plain list of names.")
    return names


def _boxes(dataset: UPath) -> dict[str, Box]:
    """Each photo's box, joined by the photo's number and never by line order."""
    names = _numbered_lines(dataset / "images.txt")
    boxes = {}
    for number, line in _numbered_lines(dataset / "bounding_boxes.txt").items():
        try:
            left, top, width, height = map(float, line.split())
        except ValueError as error:
            raise RayganError(
                f"In {dataset / 'bounding_boxes.txt'}, photo {number} has {line!r}, not four numbers."
            ) from error
        if number in names:
            boxes[names[number].rpartition(".")[0]] = (left, top, width, height)
    return boxes


def _numbered_lines(path: UPath) -> dict[str, str]:
    if not path.is_file():
        raise RayganError(f"{path} is missing. Unpack the whole CUB_200_2011 archive.")
    try:
        rows = [line.split(maxsplit=1) for line in path.read_text(encoding="utf-8-sig").splitlines()]
    except UnicodeDecodeError as error:
        raise RayganError(f"{path} is not UTF-8. Save it as UTF-8.") from error
    return {row[0]: "".join(row[1:]).strip() for row in rows if row}
