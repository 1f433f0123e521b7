import json
from typing import Annotated

import typer

from raygan.cli.options import (
    AsJson,
    CaptionColumn,
    Captioner,
    Captions,
    CaptionTemplate,
    ImageColumn,
    LabelColumn,
    SplitColumn,
)
from raygan.cli.status import StatusLine
from raygan.data.records import PHOTO_SIDE

MAX_SKIPPED_SHOWN = 1000


def prepare(
    source: Annotated[
        str, typer.Argument(help="A folder, a table, an archive, a pattern of shards, a URL, or `drawn`.")
    ],
    out: Annotated[str, typer.Argument(help="The store to make.")],
    captions: Captions = None,
    image_column: ImageColumn = None,
    caption_column: CaptionColumn = None,
    label_column: LabelColumn = None,
    split_column: SplitColumn = None,
    caption_template: CaptionTemplate = None,
    captioner: Captioner = None,
    photo_side: Annotated[
        int,
        typer.Option(min=16, help="Larger photos are shrunk until their shorter side has this many pixels."),
    ] = PHOTO_SIDE,
    as_json: AsJson = False,
) -> None:
    """Turn photos and captions into a store that training reads."""
    from raygan.cluster.connection import refuse_temporary_output
    from raygan.cluster.preparing import prepare_anywhere
    from raygan.data.prepare import refuse_used
    from raygan.data.sources import Hints, read_source
    from raygan.data.store import STORE
    from raygan.files import locate

    refuse_temporary_output(out)
    hints = Hints(
        captions, image_column, caption_column, label_column, split_column, caption_template, captioner
    )
    notes = list[str]()
    with StatusLine() as status:
        if captioner and not STORE.is_in(locate(out)):
            from raygan.cluster.captioning import write_captions

            refuse_used(out)
            write_captions(source, hints, None, status)
        items = read_source(source, hints, notes.append)
        store = prepare_anywhere(items, locate(out), status, photo_side=photo_side)
    if not as_json:
        print(*notes, *store.summary(), sep="\n")
        return
    summary = {
        "images": sum(store.splits.values()),
        "captions": store.manifest.captions,
        "captioned_by": store.manifest.captioned_by,
        "splits": store.splits,
        "skipped": sum(store.manifest.skipped.values()),
        "skipped_by_reason": store.manifest.skipped,
        "skipped_photos": store.skipped()[:MAX_SKIPPED_SHOWN],
        "photo_side": store.photo_side,
        "shrunk_photos": store.shrunk_photos,
        "fingerprint": store.fingerprint,
    }
    print(json.dumps(summary))
