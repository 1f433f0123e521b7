"""CUB-200-2011 with its captions, in the layout that the AttnGAN family's code reads."""

from collections.abc import Iterator

from upath import UPath

from raygan.data.pickles import read_plain_pickle
from raygan.data.records import Box, Record, Skipped
from raygan.data.sources.texts import captioned, read_lines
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
    label = name.partition("/")[0]
    return captioned(Record(name, split, photo.read_bytes(), [], label, box, crop_to_box=True), text)


def _listed_names(path: UPath) -> list[str]:
    if not path.is_file():
        raise RayganError(f"{path} is missing. It holds the papers' split and ships with CUB's captions.")
    names = read_plain_pickle(path, "a plain list of names")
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
    rows = [line.split(maxsplit=1) for line in read_lines(path)]
    return {row[0]: "".join(row[1:]).strip() for row in rows if row}
