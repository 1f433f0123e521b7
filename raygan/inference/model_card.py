"""A model folder's README.md, in the form of a Hugging Face model card. It is meant to be shared."""

import hashlib
import re
from collections.abc import Iterator
from typing import NamedTuple

from upath import UPath

from raygan.data.texts import decode
from raygan.files import read_whole, write_atomically
from raygan.inference.model import Model
from raygan.inference.model_folder import README

_SEAL = "\n<!-- raygan keeps this card up to date until you edit it. "
_NOT_EVALUATED = "These weights have no scores from `raygan evaluate`."
_EVALUATED = re.compile(r"(?ms)(?<=^## Scores\n\n).*?(?=\n\n## Limits$)")
_CARD = """---
library_name: raygan
pipeline_tag: {task}
tags: [gan]
---

# A {recipe} model

It is a GAN that {does}, at {size} px.
Open this folder with `raygan.load`, or give it to a `raygan` command as MODEL.

## Data

{data}

## Recipe

{training}

## Scores

{scores}

## Limits

{limits}
"""


class Origin(NamedTuple):
    """Markdown that says how a model was made."""

    data: str = "Its folder does not record what it was trained on."
    training: str = "`model.json` has its networks' settings. Its folder does not record how it was trained."


def describe(model: Model, origin: Origin) -> str:
    abilities = {
        "draws a picture from a caption": model.can_generate,
        "edits a photo by a caption": model.can_edit,
    }
    return _CARD.format(
        task="text-to-image" if model.can_generate else "image-to-image",
        recipe=as_code(model.card.recipe),
        does=" and ".join(ability for ability, is_able in abilities.items() if is_able),
        size=model.image_size,
        scores=_NOT_EVALUATED,
        limits="\n".join(f"- {limit}" for limit in _limits(model)),
        **origin._asdict(),
    )


def as_code(text: str) -> str:
    """A user's name for something, which Markdown then shows as it is."""
    return "`{}`".format(" ".join(text.replace("`", "'").split()))


def write_card(folder: UPath, text: str) -> None:
    """Does nothing if the user wrote or edited the README there."""
    if not (folder / README).exists() or _unedited(folder):
        write_atomically(folder / README, _sealed(text))


def write_scores(folder: UPath, scores: str) -> None:
    """Replaces that section of a card that raygan wrote."""
    if text := _unedited(folder):
        write_atomically(folder / README, _sealed(_EVALUATED.sub(lambda _: scores, text)))


def card_of(folder: UPath, model: Model) -> str:
    """For a copy elsewhere, so without the links that lead out of the folder. Older models have no card."""
    file = folder / README
    if not file.is_file():
        return describe(model, Origin())
    text = decode(read_whole(file), file).replace("\r\n", "\n")
    return re.sub(r"\[([^\[\]]*)\]\(\.\./[^()]*\)", r"\1", re.sub(f"{re.escape(_SEAL)}.*\n?", "", text))


def _sealed(text: str) -> bytes:
    return f"{text}{_SEAL}{hashlib.sha256(text.encode()).hexdigest()[:16]} -->\n".encode()


def _unedited(folder: UPath) -> str | None:
    content = read_whole(folder / README) if (folder / README).is_file() else b""
    text = content.decode(errors="replace").rpartition(_SEAL)[0]
    return text if content == _sealed(text) else None


def _limits(model: Model) -> Iterator[str]:
    card = model.card
    yield "It draws only the kind of subject that it was trained on, and shares its data's biases."
    yield "A model that was trained on few photos may draw near copies of them."
    if card.vocabulary:
        others = (
            "reads other English words as the nearest of those" if card.synonyms else "leaves out all others"
        )
        yield f"It knows the {len(card.vocabulary):,} words of its training captions, and {others}."
    if not model.can_generate:
        yield "It needs a photo, and cannot draw from a caption alone."
    if model.finder:
        yield "The first edit downloads DINOv2-small, which finds the photo's subject."
    if model.builder.recolours:
        yield "An edit changes only colours, which the caption must name in English."
    elif model.can_edit:
        yield f"An edit keeps the photo's size, but the change is no sharper than {model.image_size} px."
    else:
        yield "It cannot edit a photo."
    if card.trained_against_inception:
        yield "It was trained against Inception's features, which flatters its FID and Inception Score."
    if card.trained_against_clip:
        yield "It was trained against CLIP's features, which flatters its CLIP scores."
