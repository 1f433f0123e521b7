"""Reading a public checkpoint, and filling a network from it."""

import io
import re
import warnings
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor, nn

from raygan.errors import RayganError
from raygan.files import locate
from raygan.inference.model_folder import Card
from raygan.inference.published.legacy_format import load_legacy
from raygan.networks.system import System

Weights = dict[str, Tensor]
_ZIP = b"PK"


class Files(NamedTuple):
    """The paths that the user gave. The others are empty."""

    generator: str = ""
    text_encoder: str = ""
    image_encoder: str = ""
    vocabulary: str = ""
    clip: str = ""


class Importer(NamedTuple):
    kind: str  # For messages, such as "a DF-GAN generator".
    key: str  # The name of a tensor that no other project's generator has.
    convert: Callable[[Weights, Files], tuple[Card, System]]


def read_weights(file: str) -> Weights:
    if not locate(file).is_file():
        raise RayganError(f"There is no file {file}.")
    content = locate(file).read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):
            if content.startswith(_ZIP):
                state = torch.load(io.BytesIO(content), map_location="cpu", weights_only=True)
            else:
                state = load_legacy(content)
    except Exception as error:  # A damaged pickle can raise nearly anything.
        raise RayganError(
            f"{file} is damaged, or holds more than tensors. Give a saved state_dict()."
        ) from error
    match state:
        case {"model": {"netG": generator}}:  # DF-GAN and GALIP save all of a run's state in one file.
            state = generator
    if not isinstance(state, dict) or not all(isinstance(value, Tensor) for value in state.values()):
        raise RayganError(f"{file} is not a dictionary of tensors. Give a saved state_dict().")
    for name, tensor in state.items():
        if not tensor.isfinite().all():
            raise RayganError(f"In {file}, {name} is not finite. That run had diverged.")
    return {str(name).removeprefix("module."): tensor for name, tensor in state.items()}  # DataParallel's.


def count(weights: Weights, pattern: str) -> int:
    return sum(bool(re.fullmatch(pattern, name)) for name in weights)


def renamed(weights: Weights, names: Mapping[str, str]) -> Weights:
    """`names` maps patterns to their replacements, which are applied in order."""
    for pattern, replacement in names.items():
        weights = {re.sub(pattern, replacement, name): tensor for name, tensor in weights.items()}
    return weights


def fill(network: nn.Module, weights: Weights, file: str) -> None:
    """Every tensor must find its place, and every place its tensor. Old torch had no count of batches."""
    own = network.state_dict()
    if strays := [name for name in weights.keys() ^ own.keys() if not name.endswith("num_batches_tracked")]:
        raise RayganError(f"{file} is a variant that raygan cannot read: it differs in {some(strays)}.")
    for name, tensor in weights.items():
        if tensor.squeeze().shape != own[name].squeeze().shape:  # Their 1×1 convs are linear layers here.
            raise RayganError(
                f"{file} does not fit the other files: {name} is {list(tensor.shape)}, not "
                f"{list(own[name].shape)}."
            )
        own[name].copy_(tensor.reshape(own[name].shape))


def some(names: Iterable[str]) -> str:
    return ", ".join(sorted(names)[:3]) or "nothing"
