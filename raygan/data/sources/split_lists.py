"""Applying a source's own split, as its folders and its lists give it."""

import posixpath
import re
from collections.abc import Collection, Iterable, Iterator

from raygan.data.records import File, Item, Record, Skipped, Unread, changed
from raygan.data.sources.listing import PHOTO_SUFFIXES, is_absolute, plain_name, stem, tails
from raygan.data.sources.source import Source
from raygan.data.sources.split_files import cannot_apply, may_be_split, read_split_file, states_splits
from raygan.data.sources.split_names import are_named_by_split, split_in_name, words_in
from raygan.errors import RayganError

UNLISTED = "in no split's list"
# Flickr8k's lists leave out 91 captioned photos, which are trained on.
_PARTIAL_LIST = ".trainimages.txt"

_Mentions = dict[str, File]  # For each split that lists a name, the list.


def with_own_splits(items: Iterable[Item], source: Source, used: Collection[str] = ()) -> Iterator[Item]:
    """`used` names the files that hold the captions."""
    files = {
        file.path: file
        for listing in source.split_listings
        for name, file in listing.files.items()
        if name not in used and (may_be_split(file) or states_splits(file))
    }
    lists = {file: entries for file in files.values() if (entries := read_split_file(file, source))}
    items = (_with_split(item, source.split_folders.split_of(_name(item))) for item in items)
    if not lists and are_named_by_split(photo.name for photo in source.images.photos):
        return (_with_split(item, split_in_name(_name(item))) for item in items)
    if not lists:
        return items
    names = [file.name for file in lists]
    source.say(f"Reading the split from {', '.join(names[:4])}{', ...' * (len(names) > 4)}.")
    is_one_split = any(split_in_name(file.name) for file in source.named_files)
    return _checked_first(_Lists(lists).applied(items, is_one_split))


class _Lists:
    """A list may give a photo's path with fewer or more folders than it has here, and without its suffix."""

    def __init__(self, lists: dict[File, list[tuple[str, str]]]) -> None:
        self._entries: dict[str, _Mentions] = {}
        self._ends: dict[str, _Mentions] = {}
        self._classes: dict[str, _Mentions] = {}
        self._shared: dict[tuple[tuple[str, str], ...], _Mentions] = {}
        self._examples = {file: entries[0][0] for file, entries in lists.items()}
        self._claims: dict[str, tuple[str, bool]] = {}
        self._applied: set[File] = set()
        self._lists_training = any(
            split == "train" and not file.name.lower().endswith(_PARTIAL_LIST)
            for file, entries in lists.items()
            for _, split in entries
        )
        # Written on another machine, absolute paths count only where they differ.
        paths = (_key(name) for entries in lists.values() for name, _ in entries)
        folders = {posixpath.dirname(f"/{path.lstrip('/')}") for path in paths if is_absolute(path)}
        common = f"{posixpath.commonpath(folders).strip('/')}/" if folders else ""
        for file, entries in lists.items():
            says_classes = "classes" in words_in(posixpath.basename(file.name))
            for name, split in entries:
                key = _key(name)
                key = key.lstrip("/").removeprefix(common) if is_absolute(key) else key
                if says_classes or (key == name.lower() and "/" not in key and not key.isdigit()):
                    self._mention(self._classes, key, split, file)
                if not says_classes:
                    self._mention(self._entries, key, split, file)
                    for end in tails(key)[1:]:
                        self._mention(self._ends, end, split, file)

    def applied(self, items: Iterable[Item], is_one_split: bool) -> Iterator[Item]:
        """A list that names no photo here is an error, unless every photo's split is known without it."""
        all_known = True
        for item in items:
            if isinstance(item, Skipped):
                self._applied.update(self._mentions(_key(item.name), None)[1].values())
                yield item
                continue
            record = item.record if isinstance(item, Unread) else item
            split = self._split_of(_name(item), record)
            all_known &= bool(split) or is_one_split
            if split or is_one_split or not self._lists_training:
                yield changed(item, split=split)
            else:
                yield Skipped(record.name, UNLISTED)
        for file, example in self._examples.items():
            if file not in self._applied and not all_known and not _is_superseded(file):
                raise cannot_apply(
                    file, f"it names no photo that has a caption here (its first is {example!r:.80})"
                )

    def _mention(self, index: dict[str, _Mentions], key: str, split: str, file: File) -> None:
        """Millions of names share a few combinations of lists, so each combination is stored once."""
        old = index.get(key, {})
        if split not in old or _is_superseded(old[split]):
            new = old | {split: file}
            index[key] = self._shared.setdefault(tuple((name, own.path) for name, own in new.items()), new)

    def _mentions(self, path: str, label: str | None) -> tuple[str | None, _Mentions]:
        """With the entry that is the end of the path, if there is one."""
        if entry := next((tail for tail in tails(path) if tail in self._entries), None):
            return entry, self._entries[entry]
        classes = filter(None, [label and label.lower(), *reversed(path.split("/")[:-1])])
        return None, self._ends.get(path) or next(filter(None, map(self._classes.get, classes)), {})

    def _split_of(self, name: str, record: Record) -> str | None:
        path, own = _key(name), record.split
        entry, mentions = self._mentions(path, record.label)
        if not mentions:
            return own
        self._applied.update(mentions.values())
        # train.txt with trainval.txt is the rest of it.
        splits = [split for split, file in mentions.items() if not _is_superseded(file)] or list(mentions)
        held_out = next((split for split in ("test", "validation") if split in splits), None)
        if entry and held_out:
            other, agreed = self._claims.setdefault(entry, (path, own in splits))
            if other != path and not (agreed and own in splits):
                raise cannot_apply(mentions[held_out], f"its {entry!r} could be {other} or {path}")
        if own in splits and (own != "train" or not held_out or path != entry):
            return own
        if held_out and "train" in splits:
            both = " and ".join(dict.fromkeys(mentions[split].name for split in ("train", held_out)))
            raise RayganError(f"{name} is listed for both train and {held_out}, in {both}. Keep it in one.")
        if own in (None, "train"):
            return held_out or "train"
        if not held_out and not _is_superseded(mentions["train"]):
            raise RayganError(
                f"{mentions['train'].name} lists {name} for training, but its folder or its row says {own}. "
                "Change one of them."
            )
        return own


def _is_superseded(file: File) -> bool:
    """Whether it lists training and validation together, which other lists may tell apart."""
    return bool(re.search(r"train[\W_]*val[^/]*$", file.name.lower())) and "test" not in words_in(file.name)


def _key(name: str) -> str:
    path = plain_name(name).lower()
    return stem(path) if path.endswith(PHOTO_SUFFIXES) else path


def _name(item: Item) -> str:
    return (item.photo or item.record).name if isinstance(item, Unread) else item.name


def _with_split(item: Item, split: str | None) -> Item:
    record = item.record if isinstance(item, Unread) else item
    if isinstance(record, Skipped) or record.split or not split:
        return item
    return changed(item, split=split)


def _checked_first(items: Iterator[Item]) -> Iterator[Item]:
    """Runs ahead over the photos that are still in files, so that a wrong list is refused before any work."""
    ahead = []
    for item in items:
        ahead.append(item)
        if isinstance(item, Record):
            break
    yield from ahead
    yield from items
