"""Micro-batches as a pure function of a seed and an index."""

import functools
import io
import zlib
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from PIL import Image
from torch import Tensor
from torch.utils.data import Dataset

from raygan.data.subsets import Subset
from raygan.data.vocabulary import PADDING, Vocabulary
from raygan.settings import DataSettings

_ORDER, _AUGMENTATION = range(2)


class Batch(NamedTuple):
    pixels: Tensor  # [batch, height, width, 3], bytes
    tokens: Tensor  # [batch, words]
    classes: Tensor  # [batch]
    seed: int  # For all the noise that this micro-batch is trained with.

    def to(self, device: torch.device) -> "Batch":
        pixels, tokens, classes = (tensor.to(device, non_blocking=True) for tensor in self[:3])
        return Batch(pixels, tokens, classes, self.seed)


class MicroBatches(Dataset[Batch]):
    """An endless series of micro-batches, cut from one shuffled epoch after another."""

    def __init__(
        self,
        subset: Subset,
        vocabulary: Vocabulary,
        *,
        seed: int,
        phase: str,
        batch_size: int,
        image_size: int,
        settings: DataSettings,
    ) -> None:
        self._subset = subset
        self._vocabulary = vocabulary
        self._stream = (seed, zlib.crc32(phase.encode()))
        self._batch_size = batch_size
        self._image_size = image_size
        self._words = settings.words
        self._resized_size = int(image_size * settings.resize_before_crop)
        self._order = functools.lru_cache(maxsize=2)(self._shuffle)

    def __getitem__(self, index: int) -> Batch:
        random = np.random.default_rng((*self._stream, _AUGMENTATION, index))
        positions = range(index * self._batch_size, (index + 1) * self._batch_size)
        places = (divmod(position, len(self._subset)) for position in positions)
        members = [self._order(epoch)[place] for epoch, place in places]
        pixels = np.empty((self._batch_size, self._image_size, self._image_size, 3), np.uint8)
        tokens = np.full((self._batch_size, self._words), PADDING)
        for slot, member in enumerate(members):
            row = self._subset.split.read(int(self._subset.rows[member]), ["image", "captions"])
            pixels[slot] = _random_crop(row["image"], self._resized_size, self._image_size, random)
            caption = self._random_caption(row["captions"], random)
            tokens[slot, : len(caption)] = caption
        classes = torch.from_numpy(self._subset.classes[members])
        return Batch(torch.from_numpy(pixels), torch.from_numpy(tokens), classes, int(random.integers(2**63)))

    def _shuffle(self, epoch: int) -> NDArray[np.int64]:
        return np.random.default_rng((*self._stream, _ORDER, epoch)).permutation(len(self._subset))

    def _random_caption(self, captions: list[str], random: np.random.Generator) -> list[int]:
        indices = self._vocabulary.encode(captions[random.integers(len(captions))])
        if len(indices) <= self._words:
            return indices
        # The step has fixed shapes. Over the epochs, a random choice lets every word be learned.
        return [indices[kept] for kept in sorted(random.permutation(len(indices))[: self._words])]


def _random_crop(
    content: bytes, short_side: int, size: int, random: np.random.Generator
) -> NDArray[np.uint8]:
    """Resize, crop to `size` and flip, resampling only the pixels that are kept."""
    photo = Image.open(io.BytesIO(content))
    photo.draft("RGB", (short_side, short_side))  # A JPEG decodes faster at a half or a quarter.
    scale = min(photo.size) / short_side
    left, top = (random.integers(int(side / scale + 1e-6) - size + 1) for side in photo.size)
    right, bottom = min((left + size) * scale, photo.width), min((top + size) * scale, photo.height)
    crop = photo.resize((size, size), Image.Resampling.BILINEAR, (left * scale, top * scale, right, bottom))
    return np.asarray(crop.transpose(Image.Transpose.FLIP_LEFT_RIGHT) if random.random() < 0.5 else crop)
