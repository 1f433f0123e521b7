"""A trained model: what `raygan.load` returns."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Self

import torch
from PIL import Image
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from raygan.data import photos
from raygan.data.pixels import to_pixels
from raygan.data.vocabulary import Vocabulary, split_words
from raygan.errors import RayganError, UnknownWordWarning
from raygan.files import Location, locate
from raygan.inference.editing import edit_at_full_size
from raygan.inference.model_folder import MODEL, Card, read_model
from raygan.networks.generator import Noise
from raygan.networks.system import System
from raygan.settings import MAX_SEED

MAX_CAPTION_CHARACTERS = 2000
PIXELS_PER_BATCH = 4 * 256 * 256


class Model:
    """A picture depends on the model, the caption, the seed and the photo, and on nothing else."""

    def __init__(self, card: Card, system: System) -> None:
        self.card = card
        self.system = system
        self.vocabulary = Vocabulary(card.vocabulary)
        self.image_size = card.networks.image_size
        self.can_edit = system.sees_photos
        self.can_generate = not (card.needs_photo and self.can_edit)
        self.device = next(system.parameters()).device

    @classmethod
    def load(cls, location: Location, device: str | None = None) -> Self:
        path = locate(location)
        folder = next((folder for folder in (path, path / "model") if MODEL.is_in(folder)), None)
        if folder is None:
            cause = "holds no model" if path.exists() else "does not exist"
            raise RayganError(
                f"{location} {cause}. Give a model folder, or a run that has saved its synthesis phase."
            )
        card, system = read_model(folder)
        system.to(device or ("cuda" if torch.cuda.is_available() else "cpu"))
        return cls(card, system.to(memory_format=torch.channels_last))

    def generate(self, captions: str | Sequence[str], seed: int = 0, count: int = 1) -> list[Image.Image]:
        """`count` pictures for each caption in turn. Each caption's have the seeds `seed`, `seed + 1`, ..."""
        return list(self.stream(captions, seed, count))

    def stream(self, captions: str | Sequence[str], seed: int = 0, count: int = 1) -> Iterator[Image.Image]:
        """As `generate`, but drawn a batch at a time. All the input is checked before any is drawn."""
        if not self.can_generate:
            raise RayganError("This model needs a photo: use edit, or train with photo_dropout above 0.")
        if count < 1:
            raise RayganError(f"The count is {count}; it must be at least 1.")
        _check_seed(seed)
        tokens = [
            self._tokens(caption) for caption in ([captions] if isinstance(captions, str) else captions)
        ]
        return self._pictures(tokens, seed, count)

    def edit(self, photo: Image.Image | Location, caption: str, seed: int = 0) -> Image.Image:
        """The photo, changed to follow the caption: upright, at its own size, with its transparency."""
        if not self.can_edit:
            raise RayganError(
                f"This {self.card.recipe} model cannot edit, because it sees no photo. Train dm-manigan."
            )
        _check_seed(seed)
        tokens = self._tokens(caption)
        upright = photos.upright(photo if isinstance(photo, Image.Image) else _read_photo(photo))
        return edit_at_full_size(
            upright, self.image_size, lambda images: self._draw([tokens], [seed], images)
        )

    def unknown_words(self, caption: str) -> list[str]:
        return self.vocabulary.unknown(caption)

    def _tokens(self, caption: str) -> list[int]:
        if len(caption) > MAX_CAPTION_CHARACTERS:
            raise RayganError(
                f"A caption has {len(caption):,} characters; the limit is {MAX_CAPTION_CHARACTERS:,}."
            )
        if not split_words(caption):
            raise RayganError(f"The caption {caption!r} is empty. Describe the picture in words.")
        tokens, unknown = self.vocabulary.encode(caption), ", ".join(self.unknown_words(caption))
        if not tokens:
            raise RayganError(
                f"The model knows no word of {caption!r}. Use the words that its model.json lists."
            )
        if unknown:
            warnings.warn(
                f"Unknown words left out of {caption!r}: {unknown}", UnknownWordWarning, stacklevel=2
            )
        return tokens

    def _pictures(self, tokens: list[list[int]], seed: int, count: int) -> Iterator[Image.Image]:
        total, batch_size = len(tokens) * count, max(1, PIXELS_PER_BATCH // self.image_size**2)
        for start in range(0, total, batch_size):
            jobs = [divmod(number, count) for number in range(start, min(start + batch_size, total))]
            images = self._draw([tokens[caption] for caption, _ in jobs], [seed + copy for _, copy in jobs])
            yield from map(Image.fromarray, to_pixels(images).contiguous().numpy())

    @torch.no_grad()
    def _draw(self, tokens: list[list[int]], seeds: list[int], sources: Tensor | None = None) -> Tensor:
        # Noise comes from the CPU, so that a seed means the same on every device.
        cpu = torch.device("cpu")
        draws = [self.system.generator.noise(1, cpu, torch.Generator().manual_seed(seed)) for seed in seeds]
        noise = Noise(*(torch.cat(parts).to(self.device) for parts in zip(*draws, strict=True)))
        padded = pad_sequence([torch.tensor(caption) for caption in tokens], batch_first=True).to(self.device)
        images = self.system(padded, noise, None if sources is None else sources.to(self.device)).cpu()
        if not images.isfinite().all():
            raise RayganError("The model drew pixels that are not finite. Its weights are damaged.")
        return images


def _check_seed(seed: int) -> None:
    if not 0 <= seed <= MAX_SEED:
        raise RayganError(f"The seed is {seed}; it must be from 0 to {MAX_SEED}.")


def _read_photo(location: Location) -> Image.Image:
    path = locate(location)
    if not path.is_file():
        raise RayganError(f"There is no photo at {location}.")
    try:
        return photos.open_photo(path.read_bytes())
    except RayganError as error:
        raise RayganError(f"{location} is {error}. Give a JPEG, PNG or WebP photo.") from error
