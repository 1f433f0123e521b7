import json
from typing import Annotated

import typer

from raygan.cli.options import AsJson
from raygan.cli.status import StatusLine


def prepare(
    source: Annotated[str, typer.Argument(help="CUB, Oxford-102, COCO, Parquet tables, or `drawn`.")],
    out: Annotated[str, typer.Argument(help="The store to make.")],
    as_json: AsJson = False,
) -> None:
    """Turn photos and captions into a store that training reads."""
    from raygan.data import prepare as preparing
    from raygan.data.sources import read_source

    with StatusLine() as status:
        store = preparing.prepare(read_source(source), out, status.photo_prepared)
    images, skipped = sum(store.splits.values()), sum(store.skipped.values())
    if as_json:
        summary = {"images": images, "captions": store.captions, "splits": store.splits, "skipped": skipped}
        print(json.dumps(summary | {"skipped_by_reason": store.skipped}))
        return
    splits = ", ".join(f"{count:,} {name}" for name, count in store.splits.items())
    print(f"{out} holds {images:,} photos ({splits}) and {store.captions:,} captions.")
    for reason, count in store.skipped.items():
        print(f"Skipped {count:,}: {reason}.")
    if skipped:
        print(f"{store.path / preparing.SKIPPED_LIST} names them.")
