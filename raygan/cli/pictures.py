"""`raygan generate`, `raygan edit` and `raygan morph`."""

import sys
from collections.abc import Collection
from typing import TYPE_CHECKING, Annotated

import typer

import raygan
from raygan.api.status import StatusLine
from raygan.cli.options import Device, ModelPath, Seed, Truncation, Workers
from raygan.errors import RayganError

if TYPE_CHECKING:
    from upath import UPath

    from raygan.inference.model import Model

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}
ANIMATIONS = {".gif": "GIF", ".webp": "WEBP"}
# With fewer, drawing here is quicker than starting Ray workers.
MIN_PICTURES_FOR_RAY = 2000
MAX_REPLACED_SHOWN = 20

Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the file at --out even if raygan did not write it.")
]


def generate(
    model: ModelPath,
    out: Annotated[str, typer.Option(help="The folder for the PNGs.")],
    captions: Annotated[list[str] | None, typer.Argument(help="Each caption, in quotes.")] = None,
    file: Annotated[str | None, typer.Option(help="A UTF-8 file with more captions, one a line.")] = None,
    seed: Seed = 0,
    count: Annotated[int, typer.Option(min=1, help="Pictures for each caption, with seeds counting up.")] = 1,
    box: Annotated[
        tuple[float, float, float, float] | None,
        typer.Option(
            metavar="LEFT TOP WIDTH HEIGHT", help="For gawwn: where to draw, in fractions of the side."
        ),
    ] = None,
    truncation: Truncation = None,
    workers: Workers = None,
    device: Device = None,
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace files of the same names. Default: add a suffix.")
    ] = False,
) -> None:
    """Draw pictures from captions."""
    from raygan.cluster.connection import refuse_temporary_output
    from raygan.cluster.distributed_inference import choose_map
    from raygan.files import locate
    from raygan.inference.model_folder import is_ready_model
    from raygan.inference.picture_files import PngDrawer, read_captions, write_pictures

    refuse_temporary_output(out)
    folder = locate(out)
    if folder.is_file():
        raise RayganError(f"{out} is a file. Give a folder to --out.")
    if captions and captions[0].lower().endswith(".txt") and locate(captions[0]).is_file():
        raise RayganError(f"{captions[0]} is a file. To draw the captions in it, write --file {captions[0]}.")
    drawer = PngDrawer(model)
    captions = [*(captions or ()), *(read_captions(file, drawer.model) if file else ())]
    if not captions:
        raise RayganError("There is no caption. Give some in quotes, or a file of them to --file.")
    requests = drawer.model.generations(captions, seed, count, box, truncation)
    total = len(captions) * count
    _say_replaced_words(drawer.model, captions)
    inputs = [] if is_ready_model(model) else [model]
    with StatusLine() as status:
        may_use_ray = workers or device == "gpu" or total >= MIN_PICTURES_FOR_RAY
        map_chunks = choose_map(workers, device, inputs, status.say) if may_use_ray else map
        files = write_pictures(drawer, captions, requests, count, folder, map_chunks, overwrite=overwrite)
        for done, written in enumerate(files, start=1):
            status.result(str(written))
            status.counted("drawing", done, total)


def edit(
    model: ModelPath,
    photo: Annotated[str, typer.Argument(help="The photo to edit.")],
    caption: Annotated[str, typer.Argument(help="What the edited photo should show.")],
    out: Annotated[str, typer.Option(help="The file to write: PNG, JPEG or WebP.")],
    seed: Seed = 0,
    strength: Annotated[float, typer.Option(help="Scales the change, from 0 to 2.")] = 1,
    mask: Annotated[
        str | None, typer.Option(help="A picture of the photo's size: white may change, and black stays.")
    ] = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Change a photo to follow a caption."""
    from raygan.files import locate, write_atomically
    from raygan.inference.provenance import encode_noted, model_facts, refuse_to_replace

    file = _picture_file(out, FORMATS)
    for name, source in {"photo": photo, "mask": mask}.items():
        if source and file.resolve() == locate(source).resolve():
            raise RayganError(f"{out} is the {name} itself, which would be lost. Give another name to --out.")
    if not overwrite:
        refuse_to_replace(file)
    loaded = _load(model, device)
    edited = loaded.edit(photo, caption, seed, strength=strength, mask=mask)
    _say_replaced_words(loaded, [loaded.builder.edit_caption(caption)])
    facts = {"caption": caption, "seed": seed, "strength": strength, **model_facts(model)}
    write_atomically(file, encode_noted([edited], FORMATS[file.suffix.lower()], facts))
    print(file)


def morph(
    model: ModelPath,
    start: Annotated[str, typer.Argument(help="The first caption.")],
    out: Annotated[str, typer.Option(help="A PNG or JPEG for a strip; a GIF or WebP for an animation.")],
    end: Annotated[str | None, typer.Argument(help="The last caption. Default: the first.")] = None,
    seed: Seed = 0,
    end_seed: Annotated[
        int | None, typer.Option(help="Default: the same, or with one caption the next.")
    ] = None,
    frames: Annotated[int | None, typer.Option(help="Default: 8 in a strip, 32 in an animation.")] = None,
    truncation: Truncation = None,
    device: Device = None,
    overwrite: Overwrite = False,
) -> None:
    """Go by even steps from one caption or seed to another."""
    import numpy as np
    from PIL import Image

    from raygan.data.photos import check_writable
    from raygan.files import write_atomically
    from raygan.inference.provenance import encode_noted, model_facts, refuse_to_replace
    from raygan.inference.requests import seed_after

    file = _picture_file(out, FORMATS | ANIMATIONS)
    if not overwrite:
        refuse_to_replace(file)
    is_animation = file.suffix.lower() in ANIMATIONS
    image_format = (FORMATS | ANIMATIONS)[file.suffix.lower()]
    if end_seed is None:
        end_seed = seed_after(seed) if end is None else seed
    frames = (32 if is_animation else 8) if frames is None else frames
    loaded = _load(model, device)
    if not is_animation:
        check_writable((frames * loaded.image_size, loaded.image_size), image_format)
    pictures = loaded.morph(start, end, seed, end_seed, frames, truncation=truncation)
    if is_animation:
        pictures += pictures[-2:0:-1]
    else:
        pictures = [Image.fromarray(np.hstack([np.asarray(picture) for picture in pictures]))]
    facts = {"caption": start, "end_caption": end or start, "seed": seed, "end_seed": end_seed}
    noted = encode_noted(pictures, image_format, {**facts, "truncation": truncation, **model_facts(model)})
    write_atomically(file, noted)
    print(file)


def _say_replaced_words(model: "Model", captions: list[str]) -> None:
    pairs = {pair: None for caption in captions for pair in model.replaced_words(caption).items()}
    shown = [f"{word} as {known}" for word, known in pairs][:MAX_REPLACED_SHOWN]
    if shown:
        print(f"Reading {', '.join(shown)}{', ...' if len(pairs) > len(shown) else '.'}", file=sys.stderr)


def _load(model: str, device: str | None) -> "Model":
    return raygan.load(model, "cuda" if device == "gpu" else device)


def _picture_file(out: str, suffixes: Collection[str]) -> "UPath":
    from raygan.files import locate

    file = locate(out)
    if file.suffix.lower() not in suffixes or file.is_dir():
        raise RayganError(
            f"Cannot write a picture to {out}. Give a file name ending in {', '.join(suffixes)}."
        )
    return file
