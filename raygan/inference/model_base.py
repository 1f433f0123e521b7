"""Generating and editing, apart from the networks. It needs no torch, so an ONNX export has it too."""

import itertools
import warnings
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data import photos
from raygan.errors import RayganError, UnchangedWarning, UnknownWordWarning
from raygan.files import Location
from raygan.inference.editing import NO_SUBJECT, Canvas, read_mask
from raygan.inference.framing import Finder
from raygan.inference.requests import PictureRequest, RequestBuilder, seed_after

# On a CPU, larger batches fall out of the cache.
CPU_BATCH_PIXELS, GPU_BATCH_PIXELS = 256 * 256, 32 * 256 * 256
MAX_WARNINGS = 20
_NO_CHANGE = "Nothing was changed. The parts named have those colours already, or were not found."


class ModelBase(ABC):
    """A picture depends on the model, the caption, the seed and the photo or box, and on nothing else."""

    def __init__(
        self, builder: RequestBuilder, edit_size: int, finder: Finder | None, *, is_on_cpu: bool
    ) -> None:
        self.edit_size, self.finder = edit_size, finder
        self.builder, self.tokenizer, self.image_size = builder, builder.tokenizer, builder.image_size
        self.can_generate, self.can_edit = builder.can_generate, builder.can_edit
        self.batch_size = max(1, (CPU_BATCH_PIXELS if is_on_cpu else GPU_BATCH_PIXELS) // self.image_size**2)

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
        self._warn_of_unknown_words([self.builder.edit_caption(caption)])
        allowed = None if mask is None else read_mask(_opened(mask))
        canvas = Canvas(photos.upright(_opened(photo)), self.edit_size, strength, allowed, self.finder)
        square = self.edited_square(canvas, request)
        if canvas.lacks_subject or (self.builder.recolours and canvas.is_unchanged_by(square)):
            warnings.warn(NO_SUBJECT if canvas.lacks_subject else _NO_CHANGE, UnchangedWarning, stacklevel=2)
        return canvas.with_edit(square)

    def edited_square(self, canvas: Canvas, request: PictureRequest) -> NDArray[np.uint8]:
        return canvas.square if canvas.lacks_subject else next(self.draw([canvas.fill(request)]))

    def unknown_words(self, caption: str) -> list[str]:
        return self.tokenizer.unknown(caption)

    def replaced_words(self, caption: str) -> dict[str, str]:
        """The words that the model reads as others that it knows better, each with that other."""
        return self.tokenizer.replaced(caption)

    def draw(self, requests: Iterable[PictureRequest]) -> Iterator[NDArray[np.uint8]]:
        """The pixels for each request. Either all have a photo, or none has."""
        for batch in itertools.batched(requests, self.batch_size):
            yield from self._draw_batch(batch)

    @abstractmethod
    def _draw_batch(self, requests: tuple[PictureRequest, ...]) -> NDArray[np.uint8]:
        """[batch, height, width, 3]"""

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
