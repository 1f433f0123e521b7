"""`raygan generate` and `raygan edit`."""

import hashlib
import io
from typing import Annotated

import typer

import raygan
from raygan.cli.options import ModelPath, Seed
from raygan.errors import RayganError

FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG", ".webp": "WEBP"}


def generate(
    model: ModelPath,
    captions: Annotated[list[str], typer.Argument(help="Each caption, in quotes.")],
    out: Annotated[str, typer.Option(help="The folder for the PNGs.")],
    seed: Seed = 0,
    count: Annotated[int, typer.Option(min=1, help="Pictures for each caption, with seeds counting up.")] = 1,
) -> None:
    """Draw pictures from captions."""
    from raygan.data.photos import encode
    from raygan.data.vocabulary import split_words
    from raygan.files import locate, write_atomically

    folder = locate(out)
    if folder.is_file():
        raise RayganError(f"{out} is a file. Give a folder to --out.")
    pictures = raygan.load(model).stream(captions, seed, count)
    digits = max(4, len(str(len(captions) * count)))
    jobs = ((caption, seed + copy) for caption in captions for copy in range(count))
    for number, ((caption, own_seed), picture) in enumerate(zip(jobs, pictures, strict=True)):
        content = encode(picture)
        stem = f"{number:0{digits}d}-{'-'.join(split_words(caption))[:48]}-seed{own_seed}"
        file = folder / f"{stem}.png"
        if file.exists() and file.read_bytes() != content:  # Another model's or a longer caption's.
            file = folder / f"{stem}_{hashlib.sha256(content).hexdigest()[:8]}.png"
        write_atomically(file, content)
        print(file)


def edit(
    model: ModelPath,
    photo: Annotated[str, typer.Argument(help="The photo to edit.")],
    caption: Annotated[str, typer.Argument(help="What the edited photo should show.")],
    out: Annotated[str, typer.Option(help="The file to write: PNG, JPEG or WebP.")],
    seed: Seed = 0,
) -> None:
    """Change a photo to follow a caption."""
    from raygan.data.photos import on_white
    from raygan.files import locate, write_atomically

    file = locate(out)
    image_format = FORMATS.get(file.suffix.lower())
    if image_format is None or file.is_dir():
        raise RayganError(
            f"Cannot write a picture to {out}. Give a file name ending in {', '.join(FORMATS)}."
        )
    if file.resolve() == locate(photo).resolve():
        raise RayganError(f"{out} is the photo itself, which would be lost. Give another name to --out.")
    edited = raygan.load(model).edit(photo, caption, seed)
    buffer, profile = io.BytesIO(), edited.info.get("icc_profile")
    (on_white(edited) if image_format == "JPEG" else edited).save(
        buffer, image_format, quality=95, icc_profile=profile
    )
    write_atomically(file, buffer.getvalue())
    print(file)
