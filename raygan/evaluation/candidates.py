"""The models that are scored, and drawing their samples."""

import functools
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
from PIL import Image
from upath import UPath

from raygan.data.tokenizers import PADDING
from raygan.errors import RayganError
from raygan.evaluation.eval_set import EvalData, EvalSet
from raygan.files import Location, cache_folder, locate
from raygan.inference.editing import Canvas
from raygan.inference.model import Model
from raygan.inference.model_folder import find_model, is_ready_model, weights_sha256
from raygan.inference.requests import PictureRequest

# text: draw from the caption. edit: change a photo toward another caption.
# redraw: draw from a photo and its own caption, as DM-ManiGAN's paper does.
Task = Literal["text", "edit", "redraw"]
SECOND_SEED_OFFSET = 2**31  # Added to a sample's seed for the second picture of its caption.


@dataclass(frozen=True)
class Candidate:
    """A saved model, as it was when the evaluation began."""

    folder: str
    sha256: str

    @classmethod
    def at(cls, location: Location) -> Self:
        folder = find_model(location)
        return cls(str(location if is_ready_model(location) else folder), weights_sha256(folder))

    @property
    def scores_folder(self) -> UPath:
        """Nothing is written into the installed package."""
        return (cache_folder() if is_ready_model(self.folder) else locate(self.folder)) / "scores"

    @functools.cached_property
    def model(self) -> Model:
        model = Model.load(self.folder)
        if self.at(self.folder) != self:
            raise RayganError(f"{self.folder} changed while it was being scored. Score a copy of it.")
        return model

    def __getstate__(self) -> dict[str, str]:
        return {"folder": self.folder, "sha256": self.sha256}

    def pictures(self, data: EvalData, task: Task, first_seed: int, numbers: range) -> list[Image.Image]:
        model, eval_set = self.model, data.eval_set
        if task != "edit":
            truncation = data.truncation if task == "text" else None
            return draw_samples(model, eval_set, task, first_seed, numbers, truncation)
        # At the photo's own size, as users get it.
        canvases = [Canvas(eval_set.photo(index), model.edit_size, finder=model.finder) for index in numbers]
        drawn = model.draw(
            canvas.fill(request_for(model, eval_set.edit(index).caption, first_seed + index))
            for index, canvas in zip(numbers, canvases, strict=True)
            if not canvas.lacks_subject
        )
        return [each.with_edit(each.square if each.lacks_subject else next(drawn)) for each in canvases]


def draw_samples(
    model: Model,
    eval_set: EvalSet,
    task: Task,
    first_seed: int,
    numbers: range,
    truncation: float | None = None,
) -> list[Image.Image]:
    """Square pictures at the model's size."""
    requests = []
    for index in numbers:
        caption = eval_set.edit(index).caption if task == "edit" else eval_set.caption(index)
        request = request_for(model, caption, first_seed + index)._replace(truncation=truncation)
        if task != "text" or model.builder.takes_box:
            photo, box = eval_set.crop(index, model.image_size)
            request = request._replace(box=box, photo=None if task == "text" else np.asarray(photo))
        requests.append(request)
    return [Image.fromarray(pixels) for pixels in model.draw(requests)]


def request_for(model: Model, caption: str, seed: int) -> PictureRequest:
    """A caption with no known word is still drawn and scored."""
    return PictureRequest(model.tokenizer.encode(caption) or [PADDING], seed)
