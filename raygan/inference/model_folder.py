"""Model and encoder folders: a JSON card that describes the networks, and their safetensors file."""

import contextlib
import hashlib
from collections.abc import Iterator, Mapping

import torch
from pydantic import ValidationError
from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor, nn
from upath import UPath

from raygan.errors import RayganError
from raygan.files import Format, Location, locate, read_whole, write_atomically
from raygan.inference.hub import download, is_on_hub
from raygan.networks.encoders import Encoders
from raygan.networks.generators import GENERATORS
from raygan.networks.system import System, photo_parts
from raygan.settings import NO_PART, EncoderSettings, ModelSettings, PretrainedSettings, Section

MODEL = Format("model", "model.json", version=2, upgrades={1: lambda _: None})  # Version 2 only adds.
ENCODERS = Format("encoders", "encoders.json", version=2, upgrades={1: lambda _: None})
READY_PREFIX, READY_MODELS = "pretrained:", UPath(__file__).parent.parent / "pretrained"
README = "README.md"
FOR_TEXT = "for_text."
# A repository may hold a model, a whole run or a pair of encoders.
_HUB_FILES = [
    (folder + kind.filename, f"{folder}{kind.kind}.safetensors", folder + README)
    for folder, kind in (("", MODEL), ("model/", MODEL), ("", ENCODERS))
]
_ENCODER_PARTS = ("text_encoder.", "image_encoder.")


class Card(Section):
    """Stays the same throughout a run, so replacing the weights alone updates a model atomically."""

    recipe: str
    needs_photo: bool  # It never trained without one.
    trained_against_inception: bool  # A loss used Inception's features, which biases FID.
    trained_against_clip: bool = False  # Likewise, for the CLIP scores.
    regions_trained: bool = True  # False if only the ranking loss trained the image encoder.
    corrects_text: bool = True  # The corrector, if any, has trained on pictures without a photo.
    examples: list[str] = []  # Captions that show users what it understands.
    dino: str = PretrainedSettings().dino  # For finding a subject. It is too large to keep in every model.
    networks: ModelSettings
    vocabulary: list[str]
    synonyms: dict[str, str] = {}


class EncodersCard(Section):
    regions_trained: bool = True
    networks: EncoderSettings
    vocabulary: list[str]


def weights_file(folder: UPath, kind: Format = MODEL) -> UPath:
    return folder / f"{kind.kind}.safetensors"


def weights_sha256(folder: UPath) -> str:
    return hashlib.sha256(read_whole(weights_file(folder))).hexdigest()[:12]


def is_ready_model(location: Location) -> bool:
    """In the package or on the Hugging Face Hub. Each worker finds it by name, and none writes to it."""
    return is_on_hub(location) or (isinstance(location, str) and location.startswith(READY_PREFIX))


def portable(location: Location) -> str:
    """A name that means the same to every worker."""
    return str(location if is_ready_model(location) else locate(location))


def find_model(location: Location) -> UPath:
    path = _locate_model(location)
    for folder in (path, path / "model"):
        if MODEL.is_in(folder):
            return folder
    cause = "holds no model" if path.exists() else "does not exist"
    raise RayganError(
        f"{location} {cause}. Give a model folder, or a run that has saved its synthesis phase."
    )


def new_folder(out: Location) -> UPath:
    folder = locate(out)
    if folder.is_file() or (folder.exists() and any(folder.iterdir())):
        raise RayganError(f"{out} is not empty. Give a new folder to --out.")
    return folder


def snapshot(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Copies that can be written while the networks go on changing."""
    return {
        name: tensor.to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }


def read_weights(folder: UPath, kind: Format = MODEL) -> dict[str, Tensor]:
    """A ready model stores its matrices in float16, to keep the package small."""
    stored = with_current_names(load(read_whole(weights_file(folder, kind))))
    return {name: each.float() if each.dtype == torch.float16 else each for name, each in stored.items()}


def with_current_names(tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Version 1 of models and runs kept the editor inside a corrector."""
    return {name.replace("corrector.editor.", "editor."): tensor for name, tensor in tensors.items()}


def write_model(folder: UPath, card: Card, weights: dict[str, Tensor], metadata: dict[str, str]) -> None:
    _write(folder, MODEL, card, weights, metadata)


def write_encoders(folder: UPath, card: EncodersCard, encoders: Encoders) -> None:
    _write(folder, ENCODERS, card, snapshot(_only(encoders.state_dict(), _ENCODER_PARTS)), {})


def read_card(folder: UPath) -> Card:
    with _damage_reported(folder):
        return Card.model_validate(MODEL.read(folder))


def read_model(folder: UPath) -> tuple[Card, System]:
    """The networks that drawing needs."""
    card = read_card(folder)
    with _damage_reported(folder):
        weights, networks = read_weights(folder), card.networks
        if not _only(weights, ("corrector.", "editor.")):  # The run has not reached its correction phase.
            networks = networks.model_copy(update={"corrector": NO_PART})
        text_only = (
            photo_parts(networks) <= {"pixels"}
            and not GENERATORS[networks.generator.kind].needs_image_encoder
        )
        with torch.device("meta"):
            system = System(networks, len(card.vocabulary) + 1, text_only=text_only)
            system.corrects_text = card.corrects_text
            if parts := {name.split(".")[1] for name in _only(weights, (FOR_TEXT,))}:
                other = System(card.networks, len(card.vocabulary) + 1, text_only=text_only)
                other.generator.attach(system)
                system.for_text = nn.ModuleDict({part: other.get_submodule(part) for part in parts})
        unused = ("image_encoder.",) if text_only else ()
        system.load_state_dict(
            {name: weights[name] for name in weights if not name.startswith(unused)}, assign=True
        )
    return card, system.eval().requires_grad_(False)


def read_encoders(location: Location) -> tuple[EncodersCard, Encoders]:
    """From their own folder, a run or a model."""
    path = _locate_model(location)
    own_folder = next((folder for folder in (path, path / "encoders") if ENCODERS.is_in(folder)), None)
    if own_folder is None and not (MODEL.is_in(path) or MODEL.is_in(path / "model")):
        cause = "holds no encoders" if path.exists() else "does not exist"
        raise RayganError(
            f"{location} {cause}. Give imported encoders, a model, or a run past its matching phase."
        )
    folder = own_folder or find_model(path)
    with _damage_reported(folder):
        if own_folder:
            card = EncodersCard.model_validate(ENCODERS.read(folder))
        else:
            whole = read_card(folder)
            card = EncodersCard(
                regions_trained=whole.regions_trained,
                networks=whole.networks.encoders,
                vocabulary=whole.vocabulary,
            )
        weights = read_weights(folder, ENCODERS if own_folder else MODEL)
        if not _only(weights, ("image_encoder.",)):
            raise NoImageEncoderError(
                f"{location} has no image encoder. Import it again with --image-encoder."
            )
        with torch.device("meta"):
            encoders = Encoders(card.networks, len(card.vocabulary) + 1)
        encoders.load_state_dict(_only(weights, _ENCODER_PARTS), assign=True)
    return card, encoders.eval().requires_grad_(False)


class NoImageEncoderError(RayganError):
    """A generator was imported with its text encoder alone."""


def _locate_model(location: Location) -> UPath:
    if is_on_hub(location):
        return locate(download(str(location), _HUB_FILES))
    if not is_ready_model(location):
        return locate(location)
    ready = {READY_PREFIX + folder.name: folder for folder in READY_MODELS.iterdir() if MODEL.is_in(folder)}
    if str(location) not in ready:
        raise RayganError(f"There is no ready model {location}. Choose from {', '.join(sorted(ready))}.")
    return ready[str(location)]


def _only(weights: Mapping[str, Tensor], prefixes: tuple[str, ...]) -> dict[str, Tensor]:
    return {name: tensor for name, tensor in weights.items() if name.startswith(prefixes)}


def _write(
    folder: UPath, kind: Format, card: Section, weights: dict[str, Tensor], metadata: dict[str, str]
) -> None:
    write_atomically(weights_file(folder, kind), save(weights, metadata))
    kind.write(folder, card.model_dump(mode="json"))


@contextlib.contextmanager
def _damage_reported(folder: UPath) -> Iterator[None]:
    try:
        yield
    except (ValidationError, OSError, SafetensorError, RuntimeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise RayganError(f"{folder} is damaged ({cause}). Copy both its files again.") from error
