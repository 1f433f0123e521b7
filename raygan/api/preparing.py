"""`raygan.prepare`."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Unpack

from raygan.api.arguments import Location, SourceOptions, checked, refuse_outside
from raygan.api.session import session

if TYPE_CHECKING:
    from raygan.data.sources import Hints

MIN_PHOTO_SIDE = 16
MAX_SKIPPED_LISTED = 1000


@dataclass(frozen=True)
class PrepareResult:
    """A store. It can be given wherever a path is asked for."""

    path: str
    images: int
    captions: int
    captioned_by: dict[str, int]  # For a model that wrote captions, the number of its photos.
    splits: dict[str, int]
    skipped: int
    skipped_by_reason: dict[str, int]
    skipped_photos: list[dict[str, str]] = field(repr=False)  # The `name` and `reason` of the first 1,000.
    photo_side: int
    shrunk_photos: int
    fingerprint: str

    def __fspath__(self) -> str:
        return self.path


@checked
def prepare(
    source: Location,
    out: Location,
    *,
    photo_side: int | None = None,
    progress: bool = True,
    **options: Unpack[SourceOptions],
) -> PrepareResult:
    """Turn photos and captions into a store that training reads.

    `source` is a folder, a table, an archive, a pattern of shards, a URL, or "drawn". Larger photos are
    shrunk until their shorter side has `photo_side` pixels, by default 384.
    """
    refuse_outside("photo_side", photo_side, MIN_PHOTO_SIDE)
    from raygan.cluster.connection import refuse_temporary_output
    from raygan.cluster.preparing import prepare_anywhere
    from raygan.data.prepare import refuse_used
    from raygan.data.records import PHOTO_SIDE
    from raygan.data.sources import read_source
    from raygan.data.store import STORE
    from raygan.files import locate

    source, out, hints, notes = str(source), str(out), hints_of(options), list[str]()
    refuse_temporary_output(out)
    with session(progress) as status:
        if hints.captioner and not STORE.is_in(locate(out)):
            from raygan.cluster.captioning import write_captions

            refuse_used(out)
            write_captions(source, hints, None, status)
        items = read_source(source, hints, notes.append)
        store = prepare_anywhere(items, locate(out), status, photo_side or PHOTO_SIDE)
        for line in (*notes, *store.summary()):
            status.result(line)
    return PrepareResult(
        path=str(store.path),
        images=sum(store.splits.values()),
        captions=store.manifest.captions,
        captioned_by=store.manifest.captioned_by,
        splits=store.splits,
        skipped=sum(store.manifest.skipped.values()),
        skipped_by_reason=store.manifest.skipped,
        skipped_photos=store.skipped()[:MAX_SKIPPED_LISTED],
        photo_side=store.photo_side,
        shrunk_photos=store.shrunk_photos,
        fingerprint=store.fingerprint,
    )


def hints_of(options: SourceOptions) -> "Hints":
    from raygan.data.sources import Hints

    texts: dict[str, Any] = dict(options)  # `checked` has turned the paths into text.
    return Hints(**texts)
