"""CUB-200-2011, with captions as AttnGAN's code reads them or as Reed and others ship them."""

from collections.abc import Collection, Iterator

from raygan.data.records import Box, File, Item, Record, Skipped, Unread
from raygan.data.sources.class_lists import splits_by_class
from raygan.data.sources.listing import Listing, grouped, stem, tails
from raygan.data.sources.source import Source, with_archives_unpacked
from raygan.data.sources.split_files import cannot_apply, pickled_names
from raygan.data.sources.split_lists import with_own_splits
from raygan.errors import RayganError

SPLITS = ("train", "test")
_IS_TRAINING = {"1": "train", "0": "test"}


def read(source: Source) -> Iterator[Item] | None:
    boxes_file = None if source.named_files else source.images.named("bounding_boxes.txt")
    folder = boxes_file.name.removesuffix("bounding_boxes.txt") if boxes_file else ""
    if not boxes_file or f"{folder}images.txt" not in source.images.files:
        return None
    inside = f"{folder}images/"
    photos = {
        stem(file.name.removeprefix(inside)): file
        for file in source.images.photos
        if file.name.startswith(inside)
    }
    captions = _caption_files(source.texts, photos) or _caption_files(
        with_archives_unpacked(source.texts, source.texts.ending_in("/text.zip"), source.scratch), photos
    )
    if not captions:
        raise RayganError(
            "CUB's captions ship apart. Unpack their text folder here, or give it to --captions."
        )
    source.say("Reading CUB-200-2011.")
    splits = _splits(source.texts, photos) or _splits(source.images, photos)
    names = _numbered_lines(source.images.files[f"{folder}images.txt"])
    boxes = _boxes(names, boxes_file)
    if splits:
        return _items(photos, captions, splits, boxes)
    # CUB's own split is for classification, so any other that the user added comes first.
    own = source.images.files.get(f"{folder}train_test_split.txt")
    if own and not (source.images.named("test.txt") or source.texts.named("test.txt")):
        return _items(photos, captions, _own_split(names, own), boxes)
    return with_own_splits(_items(photos, captions, {}, boxes), source, [own.name] if own else [])


def _items(
    photos: dict[str, File], captions: dict[str, File], splits: dict[str, str], boxes: dict[str, Box]
) -> Iterator[Item]:
    for name in sorted(splits.keys() | photos.keys()):
        if name not in photos:
            yield Skipped(name, "listed, but the photo is absent")
        elif splits and name not in splits:
            yield Skipped(name, "in neither split's list")
        elif name not in boxes:
            yield Skipped(name, "no bounding box")
        elif name not in captions:
            yield Skipped(name, "no caption file")
        else:
            record = Record(
                name, splits.get(name), b"", [], name.partition("/")[0], boxes[name], crop_to_box=True
            )
            yield Unread(record, photos[name], captions[name])


def _caption_files(texts: Listing, names: Collection[str]) -> dict[str, File]:
    files = grouped(texts.ending_in(".txt"), lambda name: tails(stem(name))[-2:-1])
    return {name: files[name.lower()][0] for name in names if name.lower() in files}


def _splits(listing: Listing, names: Collection[str]) -> dict[str, str]:
    """The papers' split, from either form. Empty if there is neither."""
    files = {split: listing.named(f"{split}/filenames.pickle") for split in SPLITS}
    if any(files.values()):
        return {name: split for split, file in files.items() for name in _listed_names(split, file)}
    classes = splits_by_class(listing) or {}
    return {name: split for name in names if (split := classes.get(name.partition("/")[0].lower()))}


def _listed_names(split: str, file: File | None) -> list[str]:
    if file is None:
        raise RayganError(f"{split}/filenames.pickle is missing. It ships with CUB's captions.")
    return pickled_names(file)


def _own_split(names: dict[str, str], file: File) -> dict[str, str]:
    flags = _numbered_lines(file)
    if not set(flags.values()) <= _IS_TRAINING.keys():
        raise cannot_apply(file, "its lines are not a photo's number and 0 or 1")
    return {stem(names[number]): _IS_TRAINING[flag] for number, flag in flags.items() if number in names}


def _boxes(names: dict[str, str], boxes_file: File) -> dict[str, Box]:
    """Each photo's box, joined by the photo's number and never by line order."""
    boxes = {}
    for number, line in _numbered_lines(boxes_file).items():
        try:
            left, top, width, height = map(float, line.split())
        except ValueError as error:
            raise RayganError(
                f"In {boxes_file.name}, photo {number} has {line!r}, not four numbers."
            ) from error
        if number in names:
            boxes[stem(names[number])] = (left, top, width, height)
    return boxes


def _numbered_lines(file: File) -> dict[str, str]:
    rows = [line.split(maxsplit=1) for line in file.lines()]
    return {row[0]: "".join(row[1:]).strip() for row in rows if row}
