"""A user's own photos: choosing among their caption files, their tables and their class folders."""

from collections.abc import Iterator

from raygan.data.records import Item
from raygan.data.sources import sidecars, table_sets
from raygan.data.sources.classes import DEFAULT_TEMPLATE, ClassFolders, with_class_captions
from raygan.data.sources.listing import PHOTO_SUFFIXES
from raygan.data.sources.source import Source
from raygan.data.sources.split_lists import with_own_splits
from raygan.errors import RayganError


def read(source: Source) -> Iterator[Item] | None:
    texts = {} if source.named_files else sidecars.pair(source)
    objects = {} if source.named_files else sidecars.pair_json(source)
    beside = {file.name for pairs in (texts, objects) for files in pairs.values() for file in files}
    found = table_sets.find(source, beside, must_fit=not texts)
    if texts and (conflicting := next((table for table in found.captioned if table.files_named()), None)):
        raise RayganError(
            f"Both {conflicting.file.name} and .txt files hold captions for these photos.\n"
            "Give the table to --captions, or move it away."
        )
    tables = [] if texts else found.captioned
    has_table = any(table.holds_photos or table.files_named() for table in tables)
    if not has_table and (items := sidecars.read(source, texts, objects)):
        return with_own_splits(items, source, beside)
    if not tables and found.error:
        raise found.error
    if tables := tables or found.uncaptioned:
        items = table_sets.read(source, tables)
        if not (found.captioned or source.hints.writes_captions):
            items = with_class_captions(items, DEFAULT_TEMPLATE)
        return with_own_splits(items, source, beside | {table.file.name for table in tables})
    items = _photos_alone(source)
    if items is None and found.complaint:
        raise found.complaint
    return items and with_own_splits(items, source, beside)


def _photos_alone(source: Source) -> Iterator[Item] | None:
    if source.hints.captions or source.named_files or not source.images.photos:
        return None
    classes = ClassFolders(source)
    items = classes.items(source.images.photos)
    if source.hints.writes_captions:
        source.say(
            f"Reading photos without captions{', and their classes from their folders' * classes.have_names}."
        )
        return items
    if not classes.have_names:
        return None
    if unread := next((name for name in source.texts.files if _is_about_captions(name)), None):
        raise RayganError(
            f"{unread} may hold the captions, but gives none to a photo here. Save it as a table of photos "
            'and captions, or give --caption-template "{class}" to use the folders\' names.'
        )
    source.say("Found no captions, so each photo's folder gives its class and its caption.")
    return with_class_captions(items, DEFAULT_TEMPLATE)


def _is_about_captions(name: str) -> bool:
    return "caption" in name.lower() and not name.lower().endswith(PHOTO_SUFFIXES)
