"""Micro-batches as a pure function of a seed and an index."""

import collections
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from raygan.data.crops import Crop, Decoded
from raygan.data.layouts import SHAPE, LayoutTable
from raygan.data.records import Box
from raygan.data.streaming import READ_AHEAD_PHOTOS
from raygan.data.subsets import Subset
from raygan.data.tokenizers import PADDING, Tokenizer
from raygan.settings import PUBLISHED_WORDS, DataSettings

_ORDER, _AUGMENTATION = range(2)
KEPT_BYTES = 256 * 2**20
_PIXEL_BYTES = 4


class Batch(NamedTuple):
    pixels: Tensor  # [batch, height, width, 3], bytes
    tokens: Tensor  # [batch, words]
    classes: Tensor  # [batch]
    second_tokens: Tensor  # Another caption of each photo, if that was asked for.
    boxes: Tensor  # [batch, 4]: left, top, width and height, as fractions of the image's side
    seed: int  # For all the noise that this micro-batch is trained with.
    layouts: Tensor | None = None  # [batch, channels, 16, 16], for a phase that reads them

    def to(self, device: torch.device) -> "Batch":
        return Batch._make(
            each.to(device, non_blocking=True) if isinstance(each, Tensor) else each for each in self
        )


def random_batch(batch_size: int, image_size: int, words: int, vocabulary_size: int, seed: int = 0) -> Batch:
    random = torch.Generator().manual_seed(seed)
    pixels = torch.randint(256, (batch_size, image_size, image_size, 3), generator=random, dtype=torch.uint8)
    tokens = torch.randint(1, vocabulary_size, (batch_size, words), generator=random)
    lengths = torch.randint(words // 2, words, (batch_size, 1), generator=random) + 1
    tokens = tokens * (torch.arange(words) < lengths)
    boxes = torch.rand(batch_size, 4, generator=random) / 4 + torch.tensor([0, 0, 0.5, 0.5])
    layouts = torch.randn(batch_size, *SHAPE, generator=random)
    return Batch(pixels, tokens, torch.arange(batch_size), tokens.roll(1, 0), boxes, seed, layouts)


class _Example(NamedTuple):
    decoded: Decoded
    captions: list[str]
    box: Box | None


class MicroBatches(Dataset[Batch]):
    """An endless series of micro-batches, cut from one shuffled epoch after another."""

    def __init__(
        self,
        subset: Subset,
        tokenizer: Tokenizer,
        *,
        seed: int,
        phase: str,
        batch_size: int,
        image_size: int,
        settings: DataSettings,
        second_captions: bool = False,
        layouts: LayoutTable | None = None,
    ) -> None:
        """With `layouts`, each photo is cropped and mirrored as its layout is, and not at random."""
        self._layouts = layouts
        self._captions_each = 2 if second_captions else 1
        self._subset = subset
        self._tokenizer = tokenizer
        self._stream = (seed, zlib.crc32(phase.encode()))
        self._batch_size = batch_size
        self._image_size = image_size
        self._words, self._long_captions = settings.words or PUBLISHED_WORDS, settings.long_captions
        self._zoom = settings.resize_before_crop
        self._epoch, self._shuffled = -1, np.empty(0, np.int64)
        # Decoding can take as long as a small step, so photos are cached if all of that size would fit.
        self._kept, self._bytes_each = dict[int, _Example](), KEPT_BYTES / len(subset)

    @property
    def is_remote(self) -> bool:
        return self._subset.split.is_remote or bool(self._layouts and self._layouts.is_remote)

    def __getitem__(self, index: int) -> Batch:
        return next(self.in_order([index]))

    def in_order(self, indices: Iterable[int]) -> Iterator[Batch]:
        """While one micro-batch is in use, the photos of the next few are fetched, and no others."""
        planned = ((index, self._members(index)) for index in indices)
        queue = collections.deque(itertools.islice(planned, math.ceil(READ_AHEAD_PHOTOS / self._batch_size)))
        self._expect(queue)
        while queue:
            batch = self._batch(*queue.popleft())
            queue.extend(itertools.islice(planned, 1))
            self._expect(queue)  # Only now, so that fetching competes with the step and not with decoding.
            yield batch

    def _members(self, index: int) -> list[int]:
        positions = range(index * self._batch_size, (index + 1) * self._batch_size)
        places = (divmod(position, len(self._subset)) for position in positions)
        return [int(self._order(epoch)[place]) for epoch, place in places]

    def _expect(self, planned: Iterable[tuple[int, list[int]]]) -> None:
        rows, members = self._subset.rows, [member for _, members in planned for member in members]
        self._subset.split.expect(int(rows[member]) for member in members if member not in self._kept)
        if self._layouts:
            self._layouts.expect(members)

    def _batch(self, index: int, members: list[int]) -> Batch:
        random = np.random.default_rng((*self._stream, _AUGMENTATION, index))
        pixels = np.empty((self._batch_size, self._image_size, self._image_size, 3), np.uint8)
        tokens = np.full((self._captions_each, self._batch_size, self._words), PADDING)
        boxes = np.empty((self._batch_size, 4), np.float32)
        layouts = [self._layouts[member] for member in members] if self._layouts else []
        for slot, member in enumerate(members):
            decoded, captions, box = self._example(member)
            crop = Crop(decoded, flipped=layouts[slot][1]) if layouts else Crop.random(decoded, random)
            pixels[slot], boxes[slot] = np.asarray(crop.photo), crop.box(box)
            order = random.permutation(len(captions))
            for view in range(self._captions_each):
                caption = self._encode(captions[order[view % len(order)]], random)
                tokens[view, slot, : len(caption)] = caption
        arrays = (pixels, tokens[0], self._subset.classes[members], tokens[-1], boxes)
        stacked = torch.stack([layout for layout, _ in layouts]) if layouts else None
        return Batch._make([*map(torch.from_numpy, arrays), int(random.integers(2**63)), stacked])

    def _example(self, member: int) -> _Example:
        if member in self._kept:
            return self._kept[member]
        row = self._subset.split.read(int(self._subset.rows[member]), ["image", "captions", "box"])
        decoded = Decoded.of(row["image"], self._image_size, self._zoom)
        example = _Example(decoded, row["captions"], row["box"])
        if math.prod(decoded.photo.size) * _PIXEL_BYTES + sum(map(len, example.captions)) <= self._bytes_each:
            self._kept[member] = example
        return example

    def _order(self, epoch: int) -> NDArray[np.int64]:
        if epoch != self._epoch:
            random = np.random.default_rng((*self._stream, _ORDER, epoch))
            self._epoch, self._shuffled = epoch, random.permutation(len(self._subset))
        return self._shuffled

    def _encode(self, caption: str, random: np.random.Generator) -> list[int]:
        indices = self._tokenizer.encode(caption)
        if len(indices) <= self._words:
            return indices
        # The step has fixed shapes. Over the epochs, a random choice lets every word be learned.
        if self._long_captions == "window":
            return indices[random.integers(len(indices) - self._words + 1) :][: self._words]
        return [indices[kept] for kept in sorted(random.permutation(len(indices))[: self._words])]
