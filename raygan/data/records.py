"""What a source yields and a store holds."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from raygan.data.texts import decode
from raygan.errors import RayganError

Box = tuple[float, float, float, float]  # Left, top, width and height, in pixels.
MAX_PHOTO_BYTES, MAX_CAPTION_FILE_BYTES = 250_000_000, 1_000_000
# The shorter side to which photos are shrunk by default. Inception's 299 px are cropped from 355.
PHOTO_SIDE = 384


@dataclass(frozen=True)
class Record:
    """One photo with its captions."""

    name: str
    split: str | None  # If None, `prepare` assigns one.
    image: bytes
    captions: list[str]
    label: str | None = None
    box: Box | None = None
    masks: bytes | None = None  # A PNG whose values number the parts; 0 is the background.
    crop_to_box: bool = False
    digest: str | None = None  # Of the pixels, so that a photo's copies have the same. Preparing sets it.
    captioner: str | None = None  # The model that writes its captions, if the source has none.


@dataclass(frozen=True)
class Skipped:
    name: str
    reason: str


class File(NamedTuple):
    """One of a source's files. There may be millions, so it is lighter than a path."""

    name: str  # Within the source, with forward slashes.
    storage: Any  # An fsspec file system.
    path: str
    size: int

    @property
    def is_local(self) -> bool:
        return "local" in self.storage.protocol

    def read(self) -> bytes:
        return self.storage.cat_file(self.path)

    def lines(self) -> list[str]:
        return decode(self.read(), self.name).splitlines()


@dataclass(frozen=True)
class Unread:
    """A record whose photo or captions are still in files. Any worker can read those at a URL."""

    record: Record
    photo: File | None
    captions: File | None = None

    def read(self, *, only_local: bool = False) -> "Record | Unread | Skipped":
        record, photo, captions = self.record, self.photo, self.captions
        if photo and photo.size > MAX_PHOTO_BYTES:
            return Skipped(record.name, f"the photo is over the limit of {MAX_PHOTO_BYTES:,} bytes")
        if captions and captions.size > MAX_CAPTION_FILE_BYTES:
            return Skipped(
                record.name, f"the caption file is over the limit of {MAX_CAPTION_FILE_BYTES:,} bytes"
            )
        try:
            if captions and (captions.is_local or not only_local):
                record, captions = replace(record, captions=captions.lines()), None
            if photo and (photo.is_local or not only_local):
                record, photo = replace(record, image=photo.read()), None
        except RayganError:
            return Skipped(record.name, "the caption file is not UTF-8")
        except (FileNotFoundError, PermissionError) as error:  # Any other is the storage's fault.
            cause = "absent" if isinstance(error, FileNotFoundError) else "not readable by you"
            return Skipped(record.name, f"its file is {cause}")
        return Unread(record, photo, captions) if photo or captions else record


Item = Record | Unread | Skipped


def changed(item: Item, **fields: Any) -> Item:
    """With these fields of its record replaced."""
    if isinstance(item, Unread):
        return replace(item, record=replace(item.record, **fields))
    return replace(item, **fields)
