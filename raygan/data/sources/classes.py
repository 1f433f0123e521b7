"""Photos without captions: their classes from their folders, and captions from their classes."""

import posixpath
import re
from collections.abc import Iterable, Iterator

from raygan.data.records import File, Item, Record, Skipped, Unread, changed
from raygan.data.sources.archives import ARCHIVE_SUFFIXES
from raygan.data.sources.hints import PLACEHOLDER
from raygan.data.sources.source import Source
from raygan.data.sources.split_names import PLAIN_WORDS, SPLIT_WORDS, split_of_folder, words_in
from raygan.data.tokenizers import has_word

DEFAULT_TEMPLATE = "{class}"
# As in 001.Black_footed_Albatross, 10_cats and n02085620-Chihuahua.
_NUMBERING = re.compile(r"^(?:\d+\.|\d{2,3}[_-]|n\d{8}[_-])\s*(?=[^\W\d_])")
_ARCHIVE = re.compile(f"(?:{'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})$", re.IGNORECASE)


def class_words(label: str) -> str:
    return " ".join(" ".join(_NUMBERING.sub("", part).split("_")) for part in label.split("/")).strip()


def has_name(label: str | None) -> bool:
    """Whether it is more than a number."""
    return bool(label and words_in(label))


def with_class_captions(items: Iterable[Item], template: str) -> Iterator[Item]:
    """Gives a caption to each photo that has none."""
    for item in items:
        record = item.record if isinstance(item, Unread) else item
        has_file = isinstance(item, Unread) and item.captions
        if isinstance(record, Skipped) or has_file or any(map(has_word, record.captions)):
            yield item
        elif record.label is None and PLACEHOLDER.search(template):
            yield Skipped(record.name, "no caption, and no class to make one from")
        else:
            yield changed(item, captions=[class_words(record.label or "").join(PLACEHOLDER.split(template))])


class ClassFolders:
    """A photo's class is its folders, apart from those that name a split or that all the photos share."""

    def __init__(self, source: Source) -> None:
        folders = {posixpath.dirname(photo.name) for photo in source.images.photos}
        has_splits = any(source.split_folders.split_of(f"{name}/") not in (None, "train") for name in folders)
        parts = {folder: list(_class_parts(folder, source)) for folder in folders}
        # Beside `cat` and `dog`, `train` is a vehicle.
        parents = {
            posixpath.dirname(folder) for folder in folders if posixpath.basename(folder) in parts[folder]
        }
        for folder in folders:
            parent, name = posixpath.split(folder)
            if name.lower() == "train" and parent in parents and (not has_splits or split_of_folder(folder)):
                parts[folder].append(name)
        named = [own for own in parts.values() if own]
        shared = min(len(posixpath.commonprefix(named)), min(map(len, named), default=1) - 1)
        labels = {folder: "/".join(own[shared:]) for folder, own in parts.items() if own}
        # `part1` and `part2` are no classes, unless a template asks for them.
        self.have_names = len({tuple(words_in(label)) for label in labels.values()}) > 1
        self._labels = (
            labels if self.have_names or PLACEHOLDER.search(source.hints.caption_template or "") else {}
        )

    def label_of(self, photo: File) -> str | None:
        return self._labels.get(posixpath.dirname(photo.name))

    def items(self, photos: Iterable[File]) -> Iterator[Unread]:
        for photo in photos:
            yield Unread(
                Record(photo.name, split_of_folder(photo.name), b"", [], self.label_of(photo)), photo
            )


def _class_parts(folder: str, source: Source) -> Iterator[str]:
    parts, last = folder.split("/"), None
    for depth, part in enumerate(parts, start=1):
        name = _ARCHIVE.sub("", part)
        is_split = name.lower() in SPLIT_WORDS or source.split_folders.is_paired("/".join(parts[:depth]))
        is_plain = not name or (words_in(name) and set(words_in(name)) <= PLAIN_WORDS)
        if not (is_split or is_plain or name == last):  # cats.zip often holds a folder named cats.
            yield name
        last = name
