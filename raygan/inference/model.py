"""A trained model: what `raygan.load` returns."""

import functools
from collections.abc import Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor

from raygan.data.pixels import to_pixels
from raygan.data.tokenizers import SynonymTokenizer
from raygan.devices import best_device, require_gpu
from raygan.errors import RayganError
from raygan.files import Location
from raygan.inference.folding import fold_norms
from raygan.inference.framing import FINDER_SIZE, squeezed
from raygan.inference.model_base import ModelBase
from raygan.inference.model_folder import Card, find_model, read_model
from raygan.inference.requests import PictureRequest, RequestBuilder, batch_of, words_to_suggest
from raygan.inference.truncation import check_truncation, truncate
from raygan.networks.inputs import GeneratorInputs, Noise
from raygan.networks.layout_finder import DinoPatches, SubjectFinder
from raygan.networks.pretrained import load_pretrained
from raygan.networks.system import System
from raygan.networks.text_encoder import tokenizer_for
from raygan.precision import exact_float32
from raygan.settings import PretrainedSettings

MAX_FRAMES = 1000


class Model(ModelBase):
    """Its networks run on torch."""

    def __init__(self, card: Card, system: System) -> None:
        self.card, self.system, self.device = card, system, next(system.parameters()).device
        tokenizer = tokenizer_for(card.networks.encoders, card.vocabulary)
        builder = RequestBuilder(
            card.recipe,
            SynonymTokenizer(card.vocabulary, card.synonyms) if card.synonyms else tokenizer,
            system.settings.image_size,
            can_generate=not (card.needs_photo and system.reads),
            can_edit=bool(system.reads),
            takes_box=system.generator.needs_box,
            examples=card.examples,
            words=words_to_suggest(card.vocabulary, card.synonyms),
            recolours=bool(system.editor and system.editor.recolours),
        )
        edit_size = (system.editor and system.editor.edit_size) or builder.image_size
        super().__init__(
            builder, edit_size, self._find if system.finder else None, is_on_cpu=self.device.type == "cpu"
        )

    @classmethod
    def load(cls, location: Location, device: str | None = None) -> Self:
        if device and torch.device(device).type == "cuda":
            require_gpu()
        card, system = read_model(find_model(location))
        fold_norms(system)
        return cls(card, system.to(device or best_device()).to(memory_format=torch.channels_last))

    @torch.no_grad()
    def morph(
        self,
        start: str,
        end: str | None = None,
        seed: int = 0,
        end_seed: int | None = None,
        frames: int = 8,
        *,
        truncation: float | None = None,
    ) -> list[Image.Image]:
        """Even steps from one caption and seed to another. The ends are `generate`'s pictures."""
        if not 2 <= frames <= MAX_FRAMES:
            raise RayganError(f"A morph has from 2 to {MAX_FRAMES:,} frames, not {frames:,}.")
        check_truncation(truncation)
        end, end_seed = start if end is None else end, seed if end_seed is None else end_seed
        ends = [self.builder.generation(start, seed), self.builder.generation(end, end_seed)]
        self._warn_of_unknown_words([start, end])
        pictures: list[Image.Image] = []
        for fractions in torch.linspace(0, 1, frames, device=self.device).split(self.batch_size):
            first, last = (self.generator_inputs([request] * len(fractions)) for request in ends)
            noise = first.noise
            if end_seed != seed:  # Spherical interpolation keeps the variance, and linear would not.
                angles = fractions[:, None] * torch.pi / 2
                noise = Noise(
                    *(a * angles.cos() + b * angles.sin() for a, b in zip(noise, last.noise, strict=True))
                )
            # After interpolating, so that every frame is within the bound.
            noise = _truncated(noise, truncation)
            inputs = first._replace(text=first.text.blend(last.text, fractions), noise=noise)
            with exact_float32():
                inputs = self.system.with_layout(inputs)
                drawn = self.system.drawn(inputs)
                images = self.system.retouched(drawn, inputs)
                if end != start:  # Words cannot be blended as their vectors can.
                    toward = self.system.retouched(drawn, inputs._replace(tokens=last.tokens))
                    images = images.lerp(toward, fractions[:, None, None, None])
            pictures += map(Image.fromarray, _as_pixels(images))
        return pictures

    @functools.cached_property
    def subject_finder(self) -> SubjectFinder:
        """Loaded at the first edit, so that drawing needs no download."""
        assert self.system.finder is not None
        dino = DinoPatches()
        load_pretrained(
            dino, PretrainedSettings(dino=self.card.dino), "put its path under dino in model.json"
        )
        return SubjectFinder(dino.to(self.device).eval(), self.system.finder)

    @torch.no_grad()
    @exact_float32()
    def _find(self, square: NDArray[np.uint8]) -> NDArray[np.float32]:
        return self.subject_finder(torch.tensor(square[None], device=self.device))[0].cpu().numpy()

    def _with_subject(self, request: PictureRequest) -> PictureRequest:
        """For a photo that comes framed already, as validation's do."""
        if request.photo is None or request.subject is not None or not self.builder.recolours:
            return request
        photo = Image.fromarray(request.photo)
        return request._replace(subject=self._find(squeezed(photo, (0, 0, *photo.size), FINDER_SIZE)))

    def _draw_batch(self, requests: tuple[PictureRequest, ...]) -> NDArray[np.uint8]:
        requests = tuple(map(self._with_subject, requests))
        count = len(requests)
        # cuDNN tunes itself for each new shape, so GPU batches are padded to a power of two.
        padding = 0 if self.device.type == "cpu" else 2 ** (count - 1).bit_length() - count
        return self._finished(self.generator_inputs(requests + requests[:1] * padding))[:count]

    @torch.no_grad()
    @exact_float32()
    def generator_inputs(self, requests: Sequence[PictureRequest]) -> GeneratorInputs:
        draws = map(self._noise, requests)
        noise = Noise(*(torch.cat(parts).to(self.device) for parts in zip(*draws, strict=True)))
        batch = {name: torch.from_numpy(each).to(self.device) for name, each in batch_of(requests).items()}
        return self.system.inputs(
            batch["tokens"], noise, batch["boxes"], batch.get("photos"), batch.get("subjects")
        )

    def _noise(self, request: PictureRequest) -> Noise:
        """Sampled on the CPU, so that a seed gives the same picture on every device."""
        random = torch.Generator().manual_seed(request.seed)
        noise = self.system.generator.noise(1, torch.device("cpu"), random)
        return _truncated(noise, request.truncation)

    @torch.no_grad()
    @exact_float32()
    def _finished(self, inputs: GeneratorInputs) -> NDArray[np.uint8]:
        return _as_pixels(self.system(inputs))


def _as_pixels(images: Tensor) -> NDArray[np.uint8]:
    if not images.sum().isfinite():
        raise RayganError("The model drew pixels that are not finite. Its weights are damaged.")
    return to_pixels(images).contiguous().cpu().numpy()


def _truncated(noise: Noise, truncation: float | None) -> Noise:
    return noise._replace(z=torch.from_numpy(truncate(noise.z.cpu().numpy(), truncation)).to(noise.z.device))
