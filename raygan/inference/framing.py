"""Finding a photo's subject, and the window around it that is edited."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

FINDER_SIZE = 308  # 22 of DINOv2's patches.
# In training photos, the subject's mean logit is 4 and the background's -4.
FOUND_LOGIT, FOUND_IN_TILE_LOGIT, _JOINED_LOGIT = 2.25, 3.5, 0.5
_MARGIN, _MOST_SQUEEZE = 0.06, 4 / 3
_FILLS = 0.45  # A window that would shrink to no less than this share of its area is kept.
_MOST_ZOOMS = 3
_SMALL = 0.03  # Of the photo's area. The first pass places a smaller subject too roughly to hold all of it.

Window = tuple[int, int, int, int]  # Left, top, right and bottom, in pixels.
# From a square of FINDER_SIZE to [channels, side, side]: each patch's logit, and then its parts.
Finder = Callable[[NDArray[np.uint8]], NDArray[np.float32]]


class Subject(NamedTuple):
    window: Window
    patches: NDArray[np.float32]  # The finder's maps of that window.


def squeezed(photo: Image.Image, window: Window, size: int) -> NDArray[np.uint8]:
    return np.asarray(photo.resize((size, size), Image.Resampling.BILINEAR, window, reducing_gap=2))


def find_subject(photo: Image.Image, finder: Finder, marked: Window | None = None) -> Subject | None:
    """Zooms in until the subject fills the window. With several, the window holds them all.

    If there is none, all of a window that the user has `marked` counts as the subject.
    """

    def seen(window: Window) -> Subject:
        return Subject(window, finder(squeezed(photo, window, FINDER_SIZE)))

    whole = subject = seen((0, 0, *photo.size))
    if _peak(whole) < FOUND_LOGIT and marked:
        subject = seen(marked)
    elif _peak(whole) < FOUND_LOGIT and min(photo.size) >= FINDER_SIZE:  # It may be smaller than a patch.
        best = max(map(seen, _tiles(photo.size)), key=_peak)
        best = max(best, seen(_window_at_peak(best)), key=_peak)
        subject = best if _peak(best) >= FOUND_IN_TILE_LOGIT else whole
    if _peak(subject) < FOUND_LOGIT:
        everywhere = np.concatenate([np.full_like(subject.patches[:1], 8), subject.patches[1:]])
        return Subject(marked, everywhere) if marked else None
    for _ in range(_MOST_ZOOMS):
        window = _window_around(subject, photo.size)
        reaches_out = min(np.subtract(window, subject.window) * (1, 1, -1, -1)) < 0
        may_be_cut = reaches_out and _area(window) < _SMALL * _area(whole.window)
        if not may_be_cut and _area(window) >= _FILLS * _area(subject.window):
            break
        if _peak(closer := seen(window)) < FOUND_LOGIT:
            break
        subject = closer
    return subject


def _peak(subject: Subject) -> float:
    return float(subject.patches[0].max())


def _area(window: Window) -> int:
    return (window[2] - window[0]) * (window[3] - window[1])


def _tiles(size: tuple[int, int]) -> list[Window]:
    """Nine that overlap, each two fifths of the photo across."""
    spans = ([(side * start // 10, side * (start + 4) // 10) for start in (0, 3, 6)] for side in size)
    return [(left, top, right, bottom) for (left, right), (top, bottom) in itertools.product(*spans)]


def _window_at_peak(subject: Subject) -> Window:
    """A third as wide, around the likeliest patch."""
    logits, (corner, far) = subject.patches[0], np.reshape(subject.window, (2, 2))
    place = (np.argwhere(logits.max() == logits.T)[0] + 0.5) / len(logits)
    start = corner + (place - 1 / 6).clip(0, 2 / 3) * (far - corner)
    left, top, right, bottom = np.concatenate([start, start + (far - corner) / 3]).astype(int).tolist()
    return left, top, right, bottom


def _window_around(subject: Subject, size: tuple[int, int]) -> Window:
    """Around the clearest patches and those joined to them, with a margin, and not far from square."""
    logits = subject.patches[0]
    kept = logits >= max(FOUND_LOGIT, 0.6 * logits.max())
    for _ in range(len(logits)):
        neighbours = np.lib.stride_tricks.sliding_window_view(np.pad(kept, 1), (3, 3)).any((2, 3))
        kept = neighbours & (logits > _JOINED_LOGIT)
    corner, far = np.reshape(subject.window, (2, 2))
    places, patch = np.argwhere(kept.T), (far - corner) / len(logits)
    first, last = corner + places.min(0) * patch, corner + (places.max(0) + 1) * patch
    extent = (last - first) * (1 + 2 * _MARGIN)
    extent = np.minimum(np.maximum(extent, extent.max() / _MOST_SQUEEZE), size)
    start = np.clip((first + last - extent) / 2, 0, size - extent)
    (left, top), (right, bottom) = start, np.minimum(start + extent, size)
    return math.floor(left), math.floor(top), math.ceil(right), math.ceil(bottom)
