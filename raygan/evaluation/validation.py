"""The cheap score that training keeps its best model by, and the warnings that come with it."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from PIL import Image
from torch import Tensor

from raygan.data.subsets import Subset
from raygan.evaluation import metrics
from raygan.evaluation.features import Wanted, gather
from raygan.evaluation.judges import EncoderJudge, PixelJudge, PooledJudge
from raygan.evaluation.metrics import Statistics
from raygan.evaluation.subjects import TWIN_SEEDS, Task, draw_trials
from raygan.evaluation.trials import Trials
from raygan.inference.model import Model

# Below these shares of what real photos reach, pictures have collapsed, or ignore their captions.
LEAST_VARIETY, LEAST_FOLLOWING = 0.1, 0.2
_CLEARLY_FOLLOWING = 0.6


class Validation(NamedTuple):
    score: float  # following / (1 + distance): from 0 to 1, and higher is better.
    distance: float  # Fréchet, in the judge's backbone, over the real photos' variance.
    following: float  # How often a picture fits its caption better than another. Chance is a half.
    variety: float  # The pixel distance between two pictures of one caption, over that between two photos.


class _Seen(NamedTuple):
    pooled: Tensor
    vectors: Tensor
    pixels: Tensor


class Validator:
    """The same captions, photos, seeds and judge at every call."""

    def __init__(
        self,
        subset: Subset,
        samples: int,
        judge: EncoderJudge,
        size: int,
        zoom: float,
        identity: object = None,
    ) -> None:
        """With the subset's `identity`, runs that share a judge share the real photos' features too."""
        self._trials, self._judge = Trials(subset, seed=0, photos=samples), judge
        self._numbers = numbers = range(self._trials.photos)
        self._captions = {
            "text": judge.features([self._trials.caption(trial) for trial in numbers]),
            "edit": judge.features([self._trials.edit(trial).caption for trial in numbers]),
        }
        self._judges = {"pooled": PooledJudge(judge), "pixels": PixelJudge()}
        real = self._see(
            lambda chunk: [self._trials.crop(trial, size, zoom)[0] for trial in chunk],
            identity and ["validation", identity, size, zoom],
        )
        self._real = Statistics.of(real.pooled)
        self._real_following = _following(real.vectors, self._captions["text"])
        self._real_variety = _mean_distance(real.pixels, real.pixels.roll(1, 0))

    def __call__(self, model: Model) -> Validation:
        """The mean over what the model can do: drawing from a caption, and editing toward one."""
        able: dict[Task, bool] = {"text": model.can_generate, "edit": model.can_edit}
        results, variety = [], None
        for task in (task for task in able if able[task]):
            seen = self._see(functools.partial(draw_trials, model, self._trials, task, 0))
            distance = metrics.frechet_distance(Statistics.of(seen.pooled), self._real) / max(
                self._real.variance, 1e-12
            )
            following = _following(seen.vectors, self._captions[task])
            results.append((following / (1 + distance), distance, following))
            if variety is None:  # An editor takes its variety from the photo, and not from the seed.
                few = self._numbers[: max(len(self._numbers) // 4, 2)]
                others = seen.pixels.roll(1, 0)
                if task == "text":
                    others = PixelJudge().features(draw_trials(model, self._trials, task, TWIN_SEEDS, few))
                variety = _mean_distance(seen.pixels[: len(others)], others) / max(self._real_variety, 1e-6)
        return Validation._make([*torch.tensor(results).mean(0).tolist(), variety])

    def warnings(self, validation: Validation) -> dict[str, str]:
        warnings = {}
        if validation.variety < LEAST_VARIETY:
            warnings["collapse"] = (
                f"The pictures have collapsed: two of one caption differ by {validation.variety:.0%} of what "
                "photos do. "
                "Try a lower learning rate or a lower loss.damsm."
            )
        lead, real_lead = validation.following - 0.5, self._real_following - 0.5
        if self._real_following > _CLEARLY_FOLLOWING and lead < LEAST_FOLLOWING * real_lead:
            warnings["caption"] = (
                "The pictures ignore their captions: they fit their own better than another "
                f"{validation.following:.0%} "
                f"of the time, and photos do {self._real_following:.0%}. "
                "Train longer, or raise loss.damsm or loss.ranking."
            )
        return warnings

    def _see(self, pictures: Callable[[range], Sequence[Image.Image]], identity: object = None) -> _Seen:
        (found,) = gather([Wanted(pictures, len(self._numbers), list(self._judges), identity)], self._judges)
        return _Seen(found["pooled"], self._judge.project(found["pooled"]), found["pixels"])


def _following(vectors: Tensor, captions: Tensor) -> float:
    """Each caption's own picture against every other picture's fit to it, with ties as halves."""
    fits = torch.nn.functional.normalize(captions, dim=1) @ torch.nn.functional.normalize(vectors, dim=1).T
    count = len(fits)
    return 0.5 + (fits.diagonal()[:, None] - fits).sign().sum().item() / (2 * count * (count - 1))


def _mean_distance(first: Tensor, second: Tensor) -> float:
    return metrics.pixel_distances(first, second).mean().item()
