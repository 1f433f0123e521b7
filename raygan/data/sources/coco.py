"""COCO's photos and caption files. Its val set is the papers' test split."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator

from upath import UPath

from raygan.data.records import Record, Skipped
from raygan.errors import RayganError

LOOKS_FOR = "COCO's annotations/captions_*.json"
SPLITS = {"train": "train", "val": "test"}
_NAME = re.compile(r"captions_(train|val)(\d{4})\.json")


def recognises(path: UPath) -> bool:
    return bool(_caption_files(path))


def read(path: UPath) -> Iterator[Record | Skipped]:
    files = _caption_files(path)
    folders = {key: folder for key, file in files.items() if (folder := _photo_folder(file, "".join(key)))}
    years = sorted({year for _, year in folders})
    if not years:
        wanted = " or ".join("".join(key) for key in files)
        raise RayganError(
            f"{path} has COCO's captions but no folder {wanted}. Unpack the photos beside them."
        )
    if len(years) > 1:
        raise RayganError(
            f"{path} holds COCO {' and '.join(years)}, which split the same photos differently. "
            f"Name one year's caption file: the papers use captions_train{years[0]}.json."
        )
    for key, folder in folders.items():
        yield from _read_split(files[key], folder, SPLITS[key[0]])


def _caption_files(path: UPath) -> dict[tuple[str, str], UPath]:
    """By COCO's split and year. Naming one file chooses its year."""
    named = _NAME.fullmatch(path.name) if path.is_file() else None
    if path.is_file() and not named:
        return {}
    found = (
        path.parent.glob(f"captions_*{named[2]}.json") if named else path.glob("annotations/captions_*.json")
    )
    return {
        (match[1], match[2]): file for file in sorted(found, key=str) if (match := _NAME.fullmatch(file.name))
    }


def _photo_folder(captions: UPath, name: str) -> UPath | None:
    root = captions.parent.parent
    return next((folder for folder in (root / name, root / "images" / name) if folder.is_dir()), None)


def _read_split(file: UPath, folder: UPath, split: str) -> Iterator[Record | Skipped]:
    captions = defaultdict(list)
    try:
        document = json.loads(file.read_bytes())
        names = sorted((str(image["file_name"]), str(image["id"])) for image in document["images"])
        for annotation in document["annotations"]:
            if isinstance(annotation["caption"], str):
                captions[str(annotation["image_id"])].append(annotation["caption"])
    except (ValueError, KeyError, TypeError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise RayganError(f"{file} is not a COCO caption file: {cause}.") from error
    present = {photo.name: photo for photo in folder.iterdir()}
    for name, number in names:
        if name in present:
            yield Record(f"{folder.name}/{name}", split, present[name].read_bytes(), captions[number])
        else:
            yield Skipped(f"{folder.name}/{name}", "listed, but the photo is absent")
