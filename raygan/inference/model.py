"""A trained model: what `raygan.load` returns."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raygan.data import photos
from raygan.data.pixels import to_images, to_pixels
from raygan.data.tokenizers import SynonymTokenizer
from raygan.devices import best_device, require_gpu
from raygan.errors import RayganError, UnknownWordWarning
from raygan.files import Location
from raygan.inference.editing import Canvas, read_mask
from raygan.inference.folding import fold_norms
from raygan.inference.model_folder import Card, find_model, read_model
from raygan.inference.requests import PictureRequest, RequestBuilder, seed_after
from raygan.inference.truncation import check_truncation, truncate
from raygan.networks.inputs import GeneratorInputs, Noise
from raygan.networks.system import System
from raygan.networks.text_encoder import tokenizer_for
from raygan.precision import exact_float32

# On a CPU, larger batches fall out of the cache.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 256 * 256, 32 * 256 * 256
MAX_FRAMES = 1000
MAX_WARNINGS = 20


class Model:
    """A picture depends on the model, the caption, the seed and the photo or box, and on nothing else."""

    def __init__(self, card: Card, system: System) -> None:
        self.card, self.system = card, system
        self.image_size = system.settings.image_size
        self.can_edit = bool(system.reads)
        self.can_generate = not (card.needs_photo and self.can_edit)
        self.tokenizer = tokenizer_for(card.networks.encoders, card.vocabulary)
        if card.synonyms:
            self.tokenizer = SynonymTokenizer(card.vocabulary, card.synonyms)
        self.builder = RequestBuilder(
            card.recipe,
            self.tokenizer,
            self.image_size,
            self.can_generate,
            self.can_edit,
            takes_box=system.generator.needs_box,
            examples=card.examples,
            words=list(filter(None, card.synonyms)) or card.vocabulary,
        )
        self.device = next(system.parameters()).device
        pixels = CPU_BATCH_PIXELS if self.device.type == "cpu" else GPU_BATCH_PIXELS
        self.batch_size = max(1, pixels // self.image_size**2)

    @classmethod
    def load(cls, location: Location, device: str | None = None) -> Self:
        if device and torch.device(device).type == "cuda":
            require_gpu()
        card, system = read_model(find_model(location))
        fold_norms(system)
        return cls(card, system.to(device or best_device()).to(memory_format=torch.channels_last))

    def generate(
        self,
        captions: str | Sequence[str],
        seed: int = 0,
        count: int = 1,
        box: Sequence[float] | None = None,
        *,
        truncation: float | None = None,
    ) -> list[Image.Image]:
        """`count` pictures for each caption in turn. Each caption's have the seeds `seed`, `seed + 1`, ...

        `truncation`, from 0 to 1, narrows the noise: lower values give more typical, less varied pictures.
        """
        return list(self.stream(captions, seed, count, box, truncation=truncation))

    def stream(
        self,
        captions: str | Sequence[str],
        seed: int = 0,
        count: int = 1,
        box: Sequence[float] | None = None,
        *,
        truncation: float | None = None,
    ) -> Iterator[Image.Image]:
        """As `generate`, but drawn a batch at a time. All the input is checked before any is drawn."""
        return map(Image.fromarray, self.draw(self.generations(captions, seed, count, box, truncation)))

    def generations(
        self,
        captions: str | Sequence[str],
        seed: int,
        count: int,
        box: Sequence[float] | None,
        truncation: float | None,
    ) -> Iterator[PictureRequest]:
        if count < 1:
            raise RayganError(f"The count is {count}; it must be at least 1.")
        captions = [captions] if isinstance(captions, str) else captions
        firsts = [self.builder.generation(caption, seed, box, truncation) for caption in captions]
        self._warn_of_unknown_words(captions)
        return (first._replace(seed=seed_after(seed, copy)) for first in firsts for copy in range(count))

    def edit(
        self,
        photo: Image.Image | Location,
        caption: str,
        seed: int = 0,
        *,
        strength: float = 1,
        mask: Image.Image | Location | None = None,
    ) -> Image.Image:
        """The photo, changed to follow the caption: upright, at its own size, with its transparency.

        `strength`, from 0 to 2, scales the change. Where a `mask` is black, the photo stays as it is.
        """
        request = self.builder.edit(caption, seed)
        self._warn_of_unknown_words([caption])
        allowed = None if mask is None else read_mask(_opened(mask))
        canvas = Canvas(photos.upright(_opened(photo)), self.image_size, strength, allowed)
        return canvas.with_edit(next(self.draw([request._replace(photo=canvas.square)])))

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
            noise = noise._replace(z=truncate(noise.z, truncation))
            inputs = first._replace(text=first.text.blend(last.text, fractions), noise=noise)
            pictures += map(Image.fromarray, self._finished(inputs))
        return pictures

    def unknown_words(self, caption: str) -> list[str]:
        return self.tokenizer.unknown(caption)

    def replaced_words(self, caption: str) -> dict[str, str]:
        """The words that the model reads as others that it knows better, each with that other."""
        return self.tokenizer.replaced(caption)

    def draw(self, requests: Iterable[PictureRequest]) -> Iterator[NDArray[np.uint8]]:
        """The pixels for each request. Either all have a photo, or none has."""
        requests = iter(requests)
        while batch := list(itertools.islice(requests, self.batch_size)):
            # cuDNN tunes itself for each new shape, so GPU batches are padded to a power of two.
            padding = 0 if self.device.type == "cpu" else 2 ** (len(batch) - 1).bit_length() - len(batch)
            yield from self._finished(self.generator_inputs(batch + batch[:1] * padding))[: len(batch)]

    @torch.no_grad()
    @exact_float32()
    def generator_inputs(self, requests: Sequence[PictureRequest]) -> GeneratorInputs:
        draws = map(self._noise, requests)
        noise = Noise(*(torch.cat(parts).to(self.device) for parts in zip(*draws, strict=True)))
        tokens = pad_sequence([torch.tensor(request.tokens) for request in requests], batch_first=True)
        boxes = torch.tensor([request.box for request in requests], dtype=torch.float32, device=self.device)
        inputs = GeneratorInputs(self.system.text_encoder(tokens.to(self.device)), noise, boxes)
        squares = [request.photo for request in requests if request.photo is not None]
        if not squares:
            return inputs
        images = to_images(torch.from_numpy(np.stack(squares)).to(self.device))
        present = torch.ones(len(requests), dtype=torch.bool, device=self.device)
        return inputs._replace(photo=self.system.see(images, present, self.system.reads))

    def _noise(self, request: PictureRequest) -> Noise:
        """Sampled on the CPU, so that a seed gives the same picture on every device."""
        random = torch.Generator().manual_seed(request.seed)
        noise = self.system.generator.noise(1, torch.device("cpu"), random)
        return noise._replace(z=truncate(noise.z, request.truncation))

    @torch.no_grad()
    @exact_float32()
    def _finished(self, inputs: GeneratorInputs) -> NDArray[np.uint8]:
        images: Tensor = self.system(inputs)
        if not images.sum().isfinite():
            raise RayganError("The model drew pixels that are not finite. Its weights are damaged.")
        return to_pixels(images).contiguous().cpu().numpy()

    def _warn_of_unknown_words(self, captions: Sequence[str]) -> None:
        unknown = {repr(caption): words for caption in captions if (words := self.unknown_words(caption))}
        if len(unknown) > MAX_WARNINGS:
            words = list(dict.fromkeys(itertools.chain.from_iterable(unknown.values())))
            shown = words[:MAX_WARNINGS] + ["..."] * (len(words) > MAX_WARNINGS)
            unknown = {f"{len(unknown):,} captions": shown}
        for where, words in unknown.items():
            warnings.warn(
                f"Unknown words left out of {where}: {', '.join(words)}", UnknownWordWarning, stacklevel=3
            )


def _opened(picture: Image.Image | Location) -> Image.Image:
    return picture if isinstance(picture, Image.Image) else photos.read_photo(picture)
