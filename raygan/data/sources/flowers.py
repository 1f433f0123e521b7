"""Oxford-102 with Reed and others' captions and split by class."""

import re
from collections.abc import Iterator

from raygan.data.records import File, Item, Record, Skipped, Unread
from raygan.data.sources.class_lists import splits_by_class
from raygan.data.sources.source import Source
from raygan.data.sources.split_lists import with_own_splits
from raygan.data.sources.table_formats import SUFFIXES as TABLE_SUFFIXES
from raygan.errors import RayganError

_PHOTO = re.compile(r"(?:^|/)(image_\d{5})\.jpg$", re.IGNORECASE)
_CAPTIONS = re.compile(r"(?:^|/)(class_\d{5})/(image_\d{5})\.txt$", re.IGNORECASE)


def read(source: Source) -> Iterator[Item] | None:
    if source.named_files:
        return None
    photos = {match[1].lower(): file for file in source.images.photos if (match := _PHOTO.search(file.name))}
    captions = {
        match[2].lower(): (match[1].lower(), file)
        for file in source.texts.files.values()
        if (match := _CAPTIONS.search(file.name))
    }
    if photos and not captions and source.images.named("imagelabels.mat"):
        if not (
            source.hints.writes_captions or source.hints.captions or source.texts.ending_in(*TABLE_SUFFIXES)
        ):
            raise RayganError(
                "Oxford-102's captions ship apart. Unpack text_c10 here or give it to --captions, "
                "or have captions written with --captioner."
            )
        source.say("Oxford-102's .mat files are for classification, and are not read.")
    if not (photos and captions):
        return None
    source.say("Reading Oxford-102.")
    splits = splits_by_class(source.texts)
    items = _items(photos, captions, splits)
    return items if splits else with_own_splits(items, source)


def _items(
    photos: dict[str, File], captions: dict[str, tuple[str, File]], splits: dict[str, str] | None
) -> Iterator[Item]:
    for name in sorted(captions.keys() | photos.keys()):
        if name not in photos:
            yield Skipped(name, "captioned, but the photo is absent")
        elif name not in captions:
            yield Skipped(name, "no caption file")
        elif splits and captions[name][0] not in splits:
            yield Skipped(name, "its class is in no list")
        else:
            label, text = captions[name]
            yield Unread(Record(name, splits[label] if splits else None, b"", [], label), photos[name], text)
