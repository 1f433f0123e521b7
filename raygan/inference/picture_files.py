"""Drawing many captions into a folder of PNGs, on any workers."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from PIL import Image
from upath import UPath

from raygan.data.photos import encode
from raygan.data.texts import read_lines
from raygan.data.vocabulary import split_words
from raygan.errors import RayganError
from raygan.files import locate, write_atomically
from raygan.inference.model import Model
from raygan.inference.model_folder import find_model
from raygan.inference.orders import Order

_BATCHES_IN_A_CHUNK = 8
_NAME_CHARACTERS = 48


def read_captions(file: str, model: Model) -> list[str]:
    """One caption a line. Blank lines are passed over; one that the model cannot use is an error."""
    if not locate(file).is_file():
        raise RayganError(f"There is no file {file}.")
    lines = [line.strip() for line in read_lines(locate(file))]
    for number, line in enumerate(lines, start=1):
        try:
            if line:
                model.orders.tokens(line)
        except RayganError as error:
            raise RayganError(f"{file}, line {number:,}: {error}") from error
    return [line for line in lines if line]


class PngDrawer:
    """A chunk of orders to PNGs. A worker that is sent one loads the model for itself."""

    def __init__(self, location: str) -> None:
        self._folder = str(find_model(location))

    @functools.cached_property
    def model(self) -> Model:
        return Model.load(self._folder)

    def __getstate__(self) -> dict[str, str]:
        return {"_folder": self._folder}

    def __call__(self, orders: Sequence[Order]) -> list[bytes]:
        with ThreadPoolExecutor(4) as pool:  # Each is encoded while the next is drawn.
            return list(pool.map(encode, map(Image.fromarray, self.model.draw(orders))))


def write_pictures(
    drawer: PngDrawer,
    captions: Sequence[str],
    orders: Iterator[Order],
    count: int,
    folder: UPath,
    spread: Callable[[Any, Iterable[Any]], Iterator[Any]],
) -> Iterator[UPath]:
    """There are `count` orders for each caption. The names sort in caption order, and replace nothing."""
    orders, named = itertools.tee(orders)
    chunks = iter(lambda: list(itertools.islice(orders, _BATCHES_IN_A_CHUNK * drawer.model.batch_size)), [])
    contents = itertools.chain.from_iterable(spread(drawer, chunks))
    digits = max(4, len(str(len(captions) * count)))
    for number, (content, order) in enumerate(zip(contents, named, strict=True)):
        words = "-".join(split_words(captions[number // count]))[:_NAME_CHARACTERS]
        stem = f"{number:0{digits}d}-{words}-seed{order.seed}"
        file = folder / f"{stem}.png"
        if file.exists() and file.read_bytes() != content:  # Another model's or a longer caption's.
            file = folder / f"{stem}_{hashlib.sha256(content).hexdigest()[:8]}.png"
        write_atomically(file, content)
        yield file
