"""The model folder: model.json describes the networks whose weights model.safetensors holds."""

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save
from upath import UPath

from raygan.errors import RayganError
from raygan.files import Format, write_atomically
from raygan.networks.system import System
from raygan.settings import ModelSettings, Section

MODEL = Format("model", "model.json", version=1)
WEIGHTS = "model.safetensors"


class Card(Section):
    """Stays the same throughout a run, so replacing the weights alone updates a model atomically."""

    recipe: str
    needs_photo: bool  # It never trained without one.
    networks: ModelSettings
    vocabulary: list[str]


def write_model(folder: UPath, card: Card, system: System, metadata: dict[str, str]) -> None:
    # Only the corrector reads VGG once training is over.
    weights = {
        name: tensor.cpu().contiguous()
        for name, tensor in system.state_dict().items()
        if system.corrector is not None or not name.startswith("vgg.")
    }
    write_atomically(folder / WEIGHTS, save(weights, metadata))
    MODEL.write(folder, card.model_dump(mode="json"))


def read_model(folder: UPath) -> tuple[Card, System]:
    document = MODEL.read(folder)
    try:
        card = Card.model_validate(document)
        weights = load((folder / WEIGHTS).read_bytes())
        # A run that has not reached its correction phase has a model without a corrector.
        has_corrector = any(name.startswith("corrector.") for name in weights)
        with torch.device("meta"):
            system = System(card.networks.model_copy(update={"dcm": has_corrector}), len(card.vocabulary) + 1)
        system.load_state_dict(weights, assign=True)
    except (ValidationError, OSError, SafetensorError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise RayganError(
            f"The model in {folder} is damaged ({cause}). Copy both its files again."
        ) from error
    return card, system.eval().requires_grad_(False)
