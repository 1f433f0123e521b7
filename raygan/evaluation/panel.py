"""Choosing an evaluation's judges, and keeping one pair of encoders for each data set."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from raygan.data.store import Store
from raygan.evaluation import judges
from raygan.evaluation.judges import EncoderJudge, Judge
from raygan.files import locate
from raygan.inference.model_folder import ENCODERS, NoImageEncoderError, write_encoders
from raygan.settings import PretrainedSettings

LEAST_R_PRECISION, FEWEST_HITS = 0.04, 6
_KEPT_PAIR = "judge"


@dataclass(frozen=True)
class Weights:
    inception: str = PretrainedSettings().inception
    classifier: str = PretrainedSettings().inception
    dino: str = "facebook/dinov2-small"
    clip: str = "timm/vit_base_patch32_clip_224.openai"
    judge: str | None = None


def absolute(source: str) -> str:
    """Workers have another current folder."""
    return str(locate(source)) if locate(source).exists() else source


def choose(names: Collection[str], weights: Weights, store: Store, models: Sequence[str]) -> dict[str, Judge]:
    """`encoders` is absent if neither the store nor any of the models has a pair."""
    panel: dict[str, Judge] = {
        "inception": judges.InceptionJudge(absolute(weights.inception)),
        "classifier": judges.ClassifierJudge(absolute(weights.classifier)),
        "dino": judges.DinoJudge(absolute(weights.dino)),
        "clip": judges.ClipJudge(absolute(weights.clip)),
        "pixels": judges.PixelJudge(),
        "colours": judges.ColourJudge(),
    }
    if "encoders" in names and (pair := _pair(weights.judge, store, models)):
        panel["encoders"] = pair
    return {name: judge for name, judge in panel.items() if name in names}


def _pair(named: str | None, store: Store, models: Sequence[str]) -> EncoderJudge | None:
    if named or has_kept_pair(store):
        return EncoderJudge.load(named or str(store.path / _KEPT_PAIR))
    for model in models:
        with contextlib.suppress(NoImageEncoderError):
            return EncoderJudge.load(model)
    return None


def can_judge(r_precision: float, photos: int) -> bool:
    """Chance finds 1% of real photos' captions. A few photos could pass a low bar by luck."""
    return r_precision >= LEAST_R_PRECISION and r_precision * photos >= FEWEST_HITS


def has_kept_pair(store: Store) -> bool:
    return ENCODERS.is_in(store.path / _KEPT_PAIR)


def keep_pair(store: Store, pair: EncoderJudge) -> str:
    """Returns what to tell the user."""
    folder = store.path / _KEPT_PAIR
    write_encoders(folder, pair.card, pair.encoders)
    return f"These encoders now judge every model on this data. To replace them, remove {folder}."
