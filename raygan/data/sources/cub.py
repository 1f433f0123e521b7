"""CUB-200-2011, with captions as AttnGAN's code reads them or as Reed and others ship them."""

from collections.abc import Collection, Iterator

from raygan.data.pickles import parse_plain_pickle
from raygan.data.records import Box, File, Item, Record, Skipped, Unread
from raygan.data.sources.class_lists import splits_by_class
from raygan.data.sources.listing import Listing, grouped, stem, tails
from raygan.data.sources.source import Source, with_archives_unpacked
from raygan.errors import RayganError

SPLITS = ("train", "test")


def read(source: Source) -> Iterator[Item] | None:
    boxes_file = None if source.named_file else source.images.named("bounding_boxes.txt")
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
    return _items(photos, captions, splits, _boxes(source.images.files[f"{folder}images.txt"], boxes_file))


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
    names = parse_plain_pickle(file.read(), file.name, "a plain list of names")
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise RayganError(f"{file.name} is not a plain list of names.")
    return names


def _boxes(names_file: File, boxes_file: File) -> dict[str, Box]:
    """Each photo's box, joined by the photo's number and never by line order."""
    names, boxes = _numbered_lines(names_file), {}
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
