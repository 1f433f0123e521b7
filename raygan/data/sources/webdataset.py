"""WebDataset: tar files in which each sample's files lie together. They are read as streams."""

import itertools
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from raygan.data.records import MAX_CAPTION_FILE_BYTES, MAX_PHOTO_BYTES, File, Item, Skipped
from raygan.data.sources import sidecars
from raygan.data.sources.archives import TAR_SUFFIXES, Member, damage_reported, stream_tar
from raygan.data.sources.cells import Row
from raygan.data.sources.classes import DEFAULT_TEMPLATE, with_class_captions
from raygan.data.sources.columns import no_column
from raygan.data.sources.listing import PHOTO_SUFFIXES, stem
from raygan.data.sources.samples import Sample, SampleReader, text_field, unreadable
from raygan.data.sources.source import Source
from raygan.data.sources.split_files import looks_like_split
from raygan.data.sources.split_lists import with_own_splits
from raygan.data.sources.split_names import SplitFolders, split_in_name, split_of_folder
from raygan.errors import RayganError

MAX_LOOSE_PHOTOS = 20  # Such as the pictures of a README. A folder with more is a folder of photos.
# JPEG, PNG, GIF, TIFF, WebP, and AVIF or HEIC.
_PHOTO_START = re.compile(
    rb"\xff\xd8\xff|\x89PNG|GIF8[79]a|II\*\0|MM\0\*|RIFF....WEBP|....ftyp(avi|hei|mif)", re.S
)
_TABLES = (".csv", ".tsv", ".jsonl", ".parquet", ".xlsx", ".arrow", ".token")
_ENERGON_SPLIT = ".nv-meta/split.yaml"  # Hidden, so no listing has it.
_NO_SAMPLES = ("readme", "license", "thumbs", "desktop")
_NAMES_JUDGED = 200  # After so many files, an archive in which no sample lies together is an ordinary one.

Keying = Callable[[str], str]  # From a file's name to its sample's key.


class _Layout(NamedTuple):
    key_of: Keying
    mixes_formats: bool  # Whether `jpg` in one sample and `png` in another are the same field.


def read(source: Source) -> Iterator[Item] | None:
    shards = _shards(source)
    if not shards or (layout := _layout(shards[0], source, len(shards) == 1)) is None:
        return None
    if source.images.root and (source.images.root / _ENERGON_SPLIT).exists():
        raise RayganError(
            f"{_ENERGON_SPLIT} gives a split, and raygan does not read that format.\n"
            "Put the shards in folders named train, val and test, and move the file away."
        )
    folders = SplitFolders(shard.name for shard in shards)
    formats: dict[str, str] | None = {} if layout.mixes_formats else None
    samples = (
        sample
        for shard in shards
        # People call a lone archive test.tar without meaning a split.
        for split in [
            (split_in_name(shard.name) if len(shards) > 1 else None) or folders.split_of(shard.name)
        ]
        for sample in _samples(shard, layout.key_of, formats, split)
    )
    reader = SampleReader(samples, shards[0].name, source, None)
    items = reader.items()
    if not (reader.roles.captions or source.hints.writes_captions):
        if not reader.names_classes:
            raise RayganError(no_column(shards[0].name, "captions", reader.columns))
        items = with_class_captions(items, DEFAULT_TEMPLATE)
    others = f" and {len(shards) - 1:,} more" if len(shards) > 1 else ""
    source.say(f"Reading the WebDataset {shards[0].name}{others}: {reader.roles}.")
    loose = (Skipped(photo.name, "it lies outside the shards") for photo in source.images.photos)
    return itertools.chain(with_own_splits(items, source), loose)


def _shards(source: Source) -> list[File]:
    if source.hints.captions or source.named_files:
        return []
    if source.archives:
        return (
            source.archives
            if all(each.name.lower().endswith(TAR_SUFFIXES) for each in source.archives)
            else []
        )
    shards = source.images.ending_in(*TAR_SUFFIXES)
    return (
        shards
        if shards and len(source.images.photos) <= MAX_LOOSE_PHOTOS and not sidecars.pair(source)
        else []
    )


def _up_to_first_dot(name: str) -> str:
    """The format's own rule, under which `1.input.jpg` and `1.output.txt` are one sample."""
    folder, own = posixpath.split(name)
    return posixpath.join(folder, own.partition(".")[0])


def _up_to_last_dot(name: str) -> str:
    """For photos that have dots in their names, such as `cat.1.jpg` with `cat.1.txt` or `cat.1.jpg.txt`."""
    return stem(stem(name)) if stem(name).lower().endswith(PHOTO_SUFFIXES) else stem(name)


def _layout(shard: File, source: Source, is_only: bool) -> _Layout | None:
    """None for an ordinary archive, whose files can only be matched up once all are known."""
    files: list[tuple[str, bool]] = []
    for member in stream_tar(shard):
        if member.content is None or member.name.lower().endswith(_TABLES):
            return None
        with damage_reported(shard):
            files.append((member.name, _is_photo(member.name, member.content.read(16))))
        if len(files) == _NAMES_JUDGED and not source.hints.captioner and not _best_keying(files):
            return None
    key_of = _best_keying(files)
    if (
        key_of is None
        and source.hints.captioner
        and all(is_photo and "/" not in name for name, is_photo in files)
    ):
        key_of = _up_to_last_dot
    if key_of is None:
        return None
    photo_keys = {key_of(name) for name, is_photo in files if is_photo}
    alone = [name for name, _ in files if key_of(name) not in photo_keys]
    if any(looks_like_split(name) or (is_only and name.lower().endswith(".json")) for name in alone):
        return None
    photos = [stem(name) for name, is_photo in files if is_photo]
    return _Layout(key_of, len(set(photos)) == len(photos))


def _best_keying(files: list[tuple[str, bool]]) -> Keying | None:
    """The one under which most photos lie together with another file."""

    def score(key_of: Keying) -> tuple[int, int]:
        runs = [
            (key, [is_photo for _, is_photo in run])
            for key, run in itertools.groupby(files, lambda file: key_of(file[0]))
        ]
        whole = [run for _, run in runs if any(run) and not all(run)]
        is_together = len(dict(runs)) == len(runs) and 2 * len(whole) >= sum(any(run) for _, run in runs)
        return (len(whole), sum(map(len, whole))) if is_together else (0, 0)

    best = max((_up_to_last_dot, _up_to_first_dot), key=score)
    return best if any(score(best)) else None


def _is_photo(name: str, content: bytes) -> bool:
    return name.lower().endswith(PHOTO_SUFFIXES) or bool(_PHOTO_START.match(content))


def _samples(
    shard: File, key_of: Keying, formats: dict[str, str] | None, split: str | None
) -> Iterator[Sample | Skipped]:
    keys_seen = set()
    for key, members in itertools.groupby(stream_tar(shard), lambda member: key_of(member.name)):
        if key in keys_seen:
            raise RayganError(
                f"In {shard.name}, the files of sample {key} do not lie together. "
                "Make it again with `tar --sort=name`, or unpack it."
            )
        keys_seen.add(key)
        try:
            with damage_reported(shard):
                row = _fields(key, members, formats)
        except _UnusableError as error:
            yield Skipped(f"{shard.name}/{key}", str(error))
            continue
        if not any(isinstance(cell, bytes) for cell in row.values()):
            if any(looks_like_split(f"{key}.{field}") for field in row):
                raise RayganError(
                    f"{shard.name} holds {key}, which looks like a split. Move it beside the shards."
                )
            if not row or posixpath.basename(key).lower() in _NO_SAMPLES:
                continue
        yield Sample(f"{shard.name}/{key}", row, split_of_folder(key) or split)


class _UnusableError(Exception):
    """Why a sample is skipped."""


def _fields(key: str, members: Iterable[Member], formats: dict[str, str] | None) -> Row:
    """`formats` has the name under which each field of photos was first met."""
    row: Row = {}
    size = 0
    for name, length, file in members:
        if (size := size + length) > MAX_PHOTO_BYTES:
            raise _UnusableError(f"the sample is over the limit of {MAX_PHOTO_BYTES:,} bytes")
        field, content = name[len(key) + 1 :].lower(), file.read() if file else b""
        if _is_photo(name, content):
            if formats is not None and name.lower().endswith(PHOTO_SUFFIXES):
                field = formats.setdefault(field.rpartition(".")[0], field)
            if field in row:
                raise _UnusableError("the sample has several photos")
            row[field] = content
        elif length <= MAX_CAPTION_FILE_BYTES:
            try:
                row |= text_field(field, content, name)
            except RayganError as error:
                if field.endswith(("txt", "json")):  # Any other may be binary, as `npy` is.
                    raise _UnusableError(unreadable(error)) from error
    return row
