"""Oxford-102 with Reed and others' captions and split by class."""

from collections.abc import Iterator

from upath import UPath

from raygan.data.records import Record, Skipped
from raygan.data.sources.texts import captioned, read_lines
from raygan.errors import RayganError

LOOKS_FOR = "Oxford-102's jpg folder"
# The papers train on the validation classes too, which makes 82.
LISTS = {"trainclasses.txt": "train", "valclasses.txt": "train", "testclasses.txt": "test"}


def recognises(path: UPath) -> bool:
    return path.is_dir() and any((path / "jpg").glob("image_*"))


def read(path: UPath) -> Iterator[Record | Skipped]:
    texts = _find(path, "text_c10") or _find(path, "text")
    if texts is None:
        raise RayganError(
            f"{path} has no text_c10 folder. Oxford-102's captions ship apart: unpack them there."
        )
    splits = _splits(path)
    captions = {file.stem: file for file in texts.glob("class_*/image_*.txt")}
    photos = {file.stem: file for file in (path / "jpg").glob("image_*") if file.suffix.lower() == ".jpg"}
    for name in sorted(captions.keys() | photos.keys()):
        if name not in photos:
            yield Skipped(name, "captioned, but the photo is absent")
        elif name not in captions:
            yield Skipped(name, "no caption file")
        elif (label := captions[name].parent.name) not in splits:
            yield Skipped(name, "its class is in no list")
        else:
            yield captioned(Record(name, splits[label], photos[name].read_bytes(), [], label), captions[name])


def _find(root: UPath, name: str) -> UPath | None:
    """The captions' archive unpacks into a folder of its own."""
    places = (root, *sorted((child for child in root.iterdir() if child.is_dir()), key=str))
    return next((place / name for place in places if (place / name).exists()), None)


def _splits(root: UPath) -> dict[str, str]:
    splits: dict[str, str] = {}
    for name, split in LISTS.items():
        file = _find(root, name)
        if file is None:
            raise RayganError(
                f"{root} has no {name}. It holds the papers' split and ships with the captions."
            )
        for label in (word.lower() for line in read_lines(file) for word in line.split()):
            if splits.setdefault(label, split) != split:
                raise RayganError(
                    f"{file} lists {label}, which is a training class too. Keep it in one list."
                )
        if split not in {splits[label] for label in splits if label.startswith("class_")}:
            raise RayganError(f"{file} names no class. It must have one a line, such as class_00001.")
    return splits
