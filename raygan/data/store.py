"""The store: Parquet shards, their index and a manifest."""

import functools
import json
from collections.abc import Iterator

from pydantic import ValidationError

from raygan.data.photos import upright_size
from raygan.data.records import PHOTO_SIDE
from raygan.data.split import Split
from raygan.data.streaming import FolderReader
from raygan.errors import RayganError
from raygan.files import Format, Location, locate
from raygan.settings import Section

STORE = Format(
    "store",
    "manifest.json",
    version=2,
    upgrades={1: lambda manifest: manifest.update(checksum=None, boxes=None)},
)


class Manifest(Section):
    fingerprint: str  # Of the store: its source, its made splits and its photo side.
    source_fingerprint: str | None = None  # None where it is the same.
    checksum: str | None  # Of the shards. None in version 1, which has no index either.
    photo_side: int = PHOTO_SIDE
    shrunk_photos: int | None = None
    splits: dict[str, int]
    made_splits: list[str]  # Those that the source lacked.
    held_out_copies: int  # Photos that the source itself put both in training and in another split.
    captions: int
    captioned_by: dict[str, int] = {}  # For a model that wrote captions, the number of its photos.
    boxes: int | None  # The training photos that have one.
    skipped: dict[str, int]  # The count for each reason.


class Store:
    SKIPPED_LIST, SHEET = "skipped.jsonl", "sheet.jpg"

    def __init__(self, location: Location) -> None:
        self.path = locate(location)
        try:
            self.manifest = Manifest.model_validate(STORE.read(self.path))
        except ValidationError as error:
            raise RayganError(f"{self.path / STORE.filename} is damaged. Prepare the store again.") from error
        self.fingerprint, self.splits = self.manifest.fingerprint, self.manifest.splits
        self.source_fingerprint = self.manifest.source_fingerprint or self.fingerprint

    @property
    def photo_side(self) -> int:
        """The shorter side, in pixels, to which larger photos were shrunk."""
        return self.manifest.photo_side

    @functools.cached_property
    def shrunk_photos(self) -> int:
        """Where the manifest lacks the count, the photos whose shorter side is just `photo_side`."""
        if self.manifest.shrunk_photos is not None:
            return self.manifest.shrunk_photos
        images = (image for name in self.splits for image in self.split(name).column("image"))
        return sum(min(upright_size(image)) == self.photo_side for image in images)

    @property
    def has_boxes(self) -> bool:
        if self.manifest.boxes is None:
            return any(self.split("train").column("box"))
        return self.manifest.boxes > 0

    def summary(self) -> Iterator[str]:
        manifest, photos = self.manifest, sum(self.splits.values())
        splits = ", ".join(f"{count:,} {name}" for name, count in self.splits.items())
        yield f"{self.path} holds {photos:,} photos ({splits}) and {manifest.captions:,} captions."
        for model, count in manifest.captioned_by.items():
            yield f"The captions of {count:,} were written by the model {model}, and may be wrong."
        if manifest.shrunk_photos:
            yield f"Shrank {manifest.shrunk_photos:,} to a shorter side of {self.photo_side:,} px."
        if manifest.made_splits:
            yield f"The source had no {' or '.join(manifest.made_splits)} split, so raygan set photos aside."
        if manifest.held_out_copies:
            yield f"warning: The source has {manifest.held_out_copies:,} of its held-out photos in train too."
        examples = {skipped["reason"]: skipped["name"] for skipped in reversed(self.skipped())}
        for reason, count in manifest.skipped.items():
            yield f"Skipped {count:,}: {reason} ({examples[reason]!r}{', ...' * (count > 1)})."
        if manifest.skipped:
            yield f"{self.path / self.SKIPPED_LIST} names them all."
        yield f"{self.path / self.SHEET} shows what will be learned."

    def skipped(self) -> list[dict[str, str]]:
        """The `name` and `reason` of each."""
        return [json.loads(line) for line in (self.path / self.SKIPPED_LIST).read_bytes().splitlines()]

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise RayganError(f"{self.path} has no {name} split, only {', '.join(self.splits)}.")
        checksum = self.manifest.checksum
        reader = FolderReader(self.path, checksum or self.manifest.model_dump_json())
        return Split(name, self.splits[name], reader, has_index=checksum is not None)
