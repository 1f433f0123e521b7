"""COCO's photos and caption files. Its val set is the papers' test split."""

import json
from collections import defaultdict
from collections.abc import Iterator

from raygan.data.records import File, Item, Record, Skipped, Unread
from raygan.data.sources.listing import grouped, tails
from raygan.data.sources.source import COCO_CAPTIONS, Source
from raygan.data.sources.split_lists import with_own_splits
from raygan.errors import RayganError

SPLITS = {"train": "train", "val": "test"}


def read(source: Source) -> Iterator[Item] | None:
    named = next((COCO_CAPTIONS.fullmatch(tails(file.name)[-1]) for file in source.named_files), None)
    if source.named_files and not named:
        return None
    files = {
        (match[1], match[2]): file
        for file in source.texts.ending_in(".json")
        if (match := COCO_CAPTIONS.fullmatch(tails(file.name)[-1])) and (not named or match[2] == named[2])
    }
    if not files:
        return None
    folders = grouped(source.images.photos, lambda name: name.split("/")[-2:-1])
    # The photos of one split may also be given by themselves.
    loose = source.images.photos if len(files) == 1 and len(folders) <= 1 else []
    photos = {key: found for key in files if (found := folders.get("".join(key), loose))}
    years = sorted({year for _, year in photos})
    if not years:
        wanted = " or ".join("".join(key) for key in files)
        raise RayganError(
            f"COCO's captions are there, but no folder {wanted}. Unpack the photos beside them."
        )
    if len(years) > 1:
        raise RayganError(
            f"The source holds COCO {' and '.join(years)}, which split the same photos differently. "
            f"Name one year's caption file: the papers use captions_train{years[0]}.json."
        )
    source.say(f"Reading COCO {years[0]}.")
    items = (item for key in photos for item in _read_split(files[key], photos[key], *key))
    return with_own_splits(items, source)


def _read_split(file: File, photos: list[File], split: str, year: str) -> Iterator[Item]:
    captions = defaultdict(list)
    try:
        document = json.loads(file.read())
        names = sorted((str(image["file_name"]), str(image["id"])) for image in document["images"])
        for annotation in document["annotations"]:
            if isinstance(annotation["caption"], str):
                captions[str(annotation["image_id"])].append(annotation["caption"])
    except (ValueError, KeyError, TypeError) as error:
        cause = f"an entry has no {error}" if isinstance(error, KeyError) else error
        raise RayganError(f"{file.name} is not a COCO caption file: {cause}.") from error
    present = {tails(photo.name)[-1].lower(): photo for photo in photos}
    for name, number in names:
        record = Record(f"{split}{year}/{name}", SPLITS[split], b"", captions[number])
        photo = present.pop(name.lower(), None)
        yield Unread(record, photo) if photo else Skipped(record.name, "listed, but the photo is absent")
    yield from (Skipped(photo.name, "no caption") for photo in present.values())
