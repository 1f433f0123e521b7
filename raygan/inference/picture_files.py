"""Drawing many captions into a folder of PNGs, on any workers."""

import functools
import hashlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from upath import UPath

from raygan.data.texts import read_lines
from raygan.data.tokenizers import split_words
from raygan.errors import RayganError
from raygan.files import locate, read_whole, write_atomically
from raygan.inference.model import Model
from raygan.inference.model_folder import portable
from raygan.inference.provenance import encode_noted, is_same_picture, model_facts
from raygan.inference.requests import PictureRequest

_BATCHES_IN_A_CHUNK = 8
_NAME_CHARACTERS = 48


def read_captions(file: str, model: Model) -> list[str]:
    """One caption a line. Blank lines are skipped; a caption that the model cannot use is an error."""
    if not locate(file).is_file():
        raise RayganError(f"There is no file {file}.")
    lines = [line.strip() for line in read_lines(locate(file))]
    for number, line in enumerate(lines, start=1):
        try:
            if line:
                model.builder.tokens(line)
        except RayganError as error:
            raise RayganError(f"{file}, line {number:,}: {error}") from error
    return [line for line in lines if line]


class PngDrawer:
    """Draws a chunk of requests as PNGs. It is pickled without its model, which each worker loads."""

    def __init__(self, location: str) -> None:
        self._folder, self._facts = portable(location), model_facts(location)

    @functools.cached_property
    def model(self) -> Model:
        return Model.load(self._folder)

    def __getstate__(self) -> dict[str, Any]:
        return {"_folder": self._folder, "_facts": self._facts}

    def __call__(self, chunk: Sequence[tuple[str, PictureRequest]]) -> list[bytes]:
        captions, requests = zip(*chunk, strict=True)
        with ThreadPoolExecutor(4) as pool:  # Each is encoded while the next is drawn.
            return list(pool.map(self._encode, self.model.draw(requests), captions, requests))

    def _encode(self, pixels: NDArray[np.uint8], caption: str, request: PictureRequest) -> bytes:
        box = request.box if self.model.builder.takes_box else None
        facts = {"caption": caption, "seed": request.seed, "box": box, "truncation": request.truncation}
        return encode_noted([Image.fromarray(pixels)], "PNG", facts | self._facts)


def write_pictures(
    drawer: PngDrawer,
    captions: Sequence[str],
    requests: Iterator[PictureRequest],
    count: int,
    folder: UPath,
    map_chunks: Callable[[Any, Iterable[Any]], Iterator[Any]],
    *,
    overwrite: bool = False,
) -> Iterator[UPath]:
    """There are `count` requests for each caption. The file names sort in caption order."""
    drawn, named = itertools.tee((captions[at // count], request) for at, request in enumerate(requests))
    chunks = iter(lambda: list(itertools.islice(drawn, _BATCHES_IN_A_CHUNK * drawer.model.batch_size)), [])
    contents = itertools.chain.from_iterable(map_chunks(drawer, chunks))
    digits = max(4, len(str(len(captions) * count)))
    for number, (content, (caption, request)) in enumerate(zip(contents, named, strict=True)):
        words = "-".join(split_words(caption))[:_NAME_CHARACTERS]
        stem = f"{number:0{digits}d}-{words}-seed{request.seed}"
        file = folder / f"{stem}.png"
        suffix = hashlib.sha256(content)
        # Another picture has the name: the user's, another model's or a longer caption's.
        while not overwrite and file.exists() and not is_same_picture(read_whole(file), content):
            file = folder / f"{stem}_{suffix.hexdigest()[:8]}.png"
            suffix.update(b"next")
        if overwrite or not file.exists():
            write_atomically(file, content)
        yield file
