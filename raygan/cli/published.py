from typing import Annotated

import typer


def import_(
    text_encoder: Annotated[str, typer.Option(help="The DAMSM text encoder, such as text_encoder200.pth.")],
    vocabulary: Annotated[str, typer.Option(help="Its data set's captions.pickle.")],
    out: Annotated[str, typer.Option(help="The folder to make.")],
    generator: Annotated[str | None, typer.Option(help="An AttnGAN or DM-GAN generator.")] = None,
    image_encoder: Annotated[
        str | None, typer.Option(help="The DAMSM image encoder, for R-precision or for training.")
    ] = None,
) -> None:
    """Convert a published checkpoint into a model, or published encoders into a pair to train with."""
    from raygan.inference.published import import_published

    print(f"{out} holds {import_published(generator, text_encoder, image_encoder, vocabulary, out)}.")
