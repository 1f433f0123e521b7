"""Turning a source into a store."""

import hashlib
import itertools
import json
import pickle
import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import IO

from filelock import FileLock
from upath import UPath

from raygan.data.cleaning import fingerprints
from raygan.data.photo_keys import KEYS
from raygan.data.photos import encode
from raygan.data.records import PHOTO_SIDE, Item, Skipped
from raygan.data.shards import INDEX, SHARD_ROWS, SHARDS, shard_name, to_parquet
from raygan.data.sheets import SHEET_PHOTOS, contact_sheet
from raygan.data.sources import DRAWN, read_source
from raygan.data.split import Split
from raygan.data.splitting import concepts, settle_splits
from raygan.data.staging import STAGING, Row, Shard, Staged, Workers, scratch_folder
from raygan.data.store import STORE, Manifest, Store
from raygan.data.streaming import FolderReader
from raygan.data.summaries import CAPTION_SAMPLE, GROUPS, HOLD_OUT, WORD_COUNTS
from raygan.errors import RayganError
from raygan.files import Location, cache_folder, locate, remove_folder, write_atomically
from raygan.locks import LOCK, held

# Marks a folder as ours to clear, if preparing is killed before the manifest is written.
_UNFINISHED = "UNFINISHED"


def fingerprint_of(items: Iterable[Item]) -> str:
    """A hash of a source's content, the same wherever the source lies."""
    return _joined(fingerprints(items))


def prepare(
    items: Iterable[Item],
    out: Location,
    on_photo: Callable[[], object] = lambda: None,
    workers: Workers | None = None,
    *,
    photo_side: int = PHOTO_SIDE,
) -> Store:
    """Write a store at `out`. One that already holds the same content is left as it is.

    Larger photos are shrunk until their shorter side is `photo_side` pixels.
    """
    folder = locate(out)
    if STORE.is_in(folder):
        store = Store(folder)
        if store.photo_side != photo_side:
            cause = f"with a photo side of {store.photo_side:,} px, not {photo_side:,}"
        elif store.source_fingerprint != fingerprint_of(items):
            cause = "of other data: the source has changed since, or is another"
        else:
            return store
        raise RayganError(
            f"{out} holds a store {cause}.\n"
            "Runs may depend on it, so prepare into a new folder, or remove it first."
        )
    refuse_used(out)
    with held(folder):
        write_atomically(folder / _UNFINISHED, b"")
        try:
            _clear(folder)
            _write(items, folder, on_photo, workers or Workers(), photo_side)
        except BaseException:
            _clear(folder)
            raise
        finally:
            (folder / _UNFINISHED).unlink()
    return Store(folder)


def refuse_used(out: Location) -> None:
    folder = locate(out)
    names = {path.name for path in folder.iterdir()} - {LOCK, STAGING} if folder.is_dir() else set()
    if folder.is_file() or (names and _UNFINISHED not in names):
        raise RayganError(f"{out} is not empty and is not a store. Choose a new folder.")


def is_store(data: str) -> bool:
    return data != DRAWN and STORE.is_in(locate(data))


def as_store(data: str, on_photo: Callable[[], object]) -> Store:
    """Opens `data` if it is a store, and otherwise prepares it in the cache."""
    if is_store(data):
        return Store(data)
    folder = cache_folder() / "prepared" / f"{fingerprint_of(read_source(data))}-{PHOTO_SIDE}"
    with FileLock(f"{folder.path}.lock"):
        if STORE.is_in(folder):
            return Store(folder)
        return prepare(read_source(data), folder, on_photo)


def _clear(folder: UPath) -> None:
    for name in (STAGING, SHARDS, INDEX, Store.SKIPPED_LIST, Store.SHEET):
        remove_folder(folder / name)


def _joined(parts: Iterable[bytes]) -> str:
    whole = hashlib.sha256()
    for part in parts:
        whole.update(part)
    return whole.hexdigest()[:16]


class _Spool:
    """The staged photos' records. They wait in a file, since their captions may not fit in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.splits: list[str | None] = []
        self.digests: list[str] = []
        self.has_box: list[bool] = []
        self.skipped: list[Skipped] = []
        self.captions = self.shrunk = 0
        self.captioners = Counter[str]()
        self.written = hashlib.sha256()  # Of the captions that a model wrote.

    def take(self, staged: Iterable[Staged], on_photo: Callable[[], object]) -> Iterator[bytes]:
        unturned: dict[str, str] = {}
        for (item, fingerprint, is_shrunk, other), place in staged:
            if isinstance(item, Skipped):
                self.skipped.append(item)
            else:
                pickle.dump((item, place), self._file)
                self.splits.append(item.split)
                self.digests.append(str(item.digest))
                self.has_box.append(item.box is not None)
                self.captions += len(item.captions)
                self.shrunk += is_shrunk
                if item.captioner:
                    self.captioners[item.captioner] += 1
                    self.written.update(json.dumps(item.captions).encode())
                if other:
                    unturned[str(item.digest)] = min(other, unturned.get(str(item.digest), other))
                on_photo()
            yield fingerprint
        # Converting a photo often drops its orientation tag, and that copy belongs in the same split.
        self.digests = [unturned.get(digest, digest) for digest in self.digests]

    def rows(self) -> Iterator[Row]:
        self._file.seek(0)
        return (pickle.load(self._file) for _ in self.splits)


def _write(
    items: Iterable[Item], folder: UPath, on_photo: Callable[[], object], workers: Workers, photo_side: int
) -> None:
    with workers.staging(folder) as staging, tempfile.TemporaryFile(dir=scratch_folder(folder).path) as file:
        spool = _Spool(file)
        source = _joined(spool.take(workers.stage(items, photo_side, staging), on_photo))
        if not spool.splits:
            raise _nothing_usable(spool.skipped)
        photo_concepts = (concepts(record.label, record.captions) for record, _ in spool.rows())
        splits = settle_splits(spool.splits, spool.digests, photo_concepts)
        checksums = workers.write(_shards(spool.rows(), splits), staging)
        checksum = _joined(each.to_bytes(4) for each in checksums)
        chosen = {number * len(splits) // SHEET_PHOTOS for number in range(SHEET_PHOTOS)}
        shown = staging.records([row for number, row in enumerate(spool.rows()) if number in chosen])

    manifest = _manifest(spool, splits, source, checksum, photo_side)
    _write_summaries(FolderReader(folder, checksum), manifest.splits)
    lines = "".join(json.dumps(vars(item), ensure_ascii=False) + "\n" for item in spool.skipped)
    write_atomically(folder / Store.SKIPPED_LIST, lines.encode(errors="replace"))
    write_atomically(folder / Store.SHEET, encode(contact_sheet(shown), lossless=False))
    STORE.write(folder, manifest.model_dump())


def _nothing_usable(skipped: list[Skipped]) -> RayganError:
    examples = {item.reason: item.name for item in reversed(skipped)}
    why = "; ".join(
        f"{count:,} skipped: {reason} ({examples[reason]})"
        for reason, count in Counter(item.reason for item in skipped).most_common(3)
    )
    return RayganError(f"The source has no usable photo with a caption ({why or 'it is empty'}).")


def _manifest(spool: _Spool, splits: list[str], source: str, checksum: str, photo_side: int) -> Manifest:
    trained_on = {digest for digest, split in zip(spool.digests, splits, strict=True) if split == "train"}
    # The fingerprint identifies a store to runs and caches, so it also covers what preparing added.
    added = [photo_side, splits, *[spool.written.hexdigest()] * bool(spool.captioners)]
    is_as_given = (
        photo_side == PHOTO_SIDE
        and not spool.captioners
        and splits == [split or "train" for split in spool.splits]
    )
    return Manifest(
        fingerprint=source if is_as_given else _joined([json.dumps([source, *added]).encode()]),
        source_fingerprint=None if is_as_given else source,
        checksum=checksum,
        photo_side=photo_side,
        shrunk_photos=spool.shrunk,
        splits=dict(Counter(splits).most_common()),
        made_splits=sorted(set(splits) - {"train", *spool.splits}),
        held_out_copies=sum(
            split != "train" and digest in trained_on
            for digest, split in zip(spool.digests, splits, strict=True)
        ),
        captions=spool.captions,
        captioned_by=spool.captioners,
        boxes=sum(has_box and split == "train" for has_box, split in zip(spool.has_box, splits, strict=True)),
        skipped=Counter(item.reason for item in spool.skipped),
    )


def _shards(rows: Iterable[Row], splits: list[str]) -> Iterator[Shard]:
    pending: dict[str, list[Row]] = defaultdict(list)
    numbers: dict[str, Iterator[int]] = defaultdict(itertools.count)
    for row, split in zip(rows, splits, strict=True):
        pending[split].append(row)
        if len(pending[split]) == SHARD_ROWS:
            yield Shard(shard_name(split, next(numbers[split])), pending.pop(split))
    for split, rest in pending.items():
        yield Shard(shard_name(split, next(numbers[split])), rest)


def _write_summaries(reader: FolderReader, sizes: Mapping[str, int]) -> None:
    for_training = [CAPTION_SAMPLE, WORD_COUNTS, KEYS, *[HOLD_OUT] * ("validation" not in sizes)]
    for name, size in sizes.items():
        split = Split(name, size, reader)
        for summary in (GROUPS, *for_training * (name == "train")):
            write_atomically(reader.folder / summary.file(name), to_parquet(summary.scan(split)))
