import contextlib
import dataclasses
import json
import sys
from typing import Annotated

import typer

import raygan
from raygan.api.preparing import MIN_PHOTO_SIDE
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
from raygan.data.records import PHOTO_SIDE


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
        typer.Option(
            min=MIN_PHOTO_SIDE, help="Larger photos are shrunk until their shorter side has this many pixels."
        ),
    ] = PHOTO_SIDE,
    as_json: AsJson = False,
) -> None:
    """Turn photos and captions into a store that training reads."""
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = raygan.prepare(
            source,
            out,
            photo_side=photo_side,
            captions=captions,
            image_column=image_column,
            caption_column=caption_column,
            label_column=label_column,
            split_column=split_column,
            caption_template=caption_template,
            captioner=captioner,
        )
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
