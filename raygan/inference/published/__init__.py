"""`raygan import`: the checkpoints of public projects, as raygan's own folders."""

from raygan.errors import RayganError
from raygan.inference.model import Model
from raygan.inference.model_card import Origin, describe, write_card
from raygan.inference.model_folder import new_folder, snapshot, write_encoders, write_model
from raygan.inference.published import attngan, df_gan, galip
from raygan.inference.published.checkpoints import Files, Importer, read_weights, some
from raygan.inference.published.damsm import Damsm

IMPORTERS: list[Importer] = [
    attngan.IMPORTER,
    df_gan.IMPORTER,
    galip.IMPORTER,
]
_ORIGIN = Origin(
    data="The checkpoint's authors chose its data. Their terms, and those of the data, apply to it.",
    training="`raygan import` converted it from a published checkpoint. `model.json` has its settings.",
)


def import_published(files: Files, out: str) -> str:
    """Write a model, or without a generator a pair of encoders. Returns what it was."""
    if not (files.generator or files.image_encoder):
        raise RayganError("Give --generator to make a model, or --image-encoder to make a pair of encoders.")
    folder = new_folder(out)
    if not files.generator:
        damsm = Damsm(files)
        write_encoders(folder, *damsm.pair())
        return f"a pair of encoders with {len(damsm.words):,} words"

    weights = read_weights(files.generator)
    importer = next((importer for importer in IMPORTERS if importer.key in weights), None)
    if importer is None:
        kinds = ", nor ".join(importer.kind for importer in IMPORTERS)
        raise RayganError(f"{files.generator} is not {kinds}: it holds {some(weights)}.")
    try:
        card, system = importer.convert(weights, files)
    except (KeyError, IndexError, ValueError) as error:  # A missing tensor, or shapes that give bad settings.
        raise RayganError(f"{files.generator} is not {importer.kind}: it holds {some(weights)}.") from error
    write_model(folder, card, snapshot(system.state_dict()), {})
    write_card(folder, describe(Model(card, system), _ORIGIN))
    words = f", with {len(card.vocabulary):,} words" if files.vocabulary else ""
    return f"{card.recipe} at {card.networks.image_size} px{words}"
