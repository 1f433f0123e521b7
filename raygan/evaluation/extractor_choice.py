"""Choosing an evaluation's feature extractors."""

import contextlib
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from raygan.evaluation import extractors
from raygan.evaluation.extractors import EncoderExtractor, FeatureExtractor
from raygan.inference.model_folder import NoImageEncoderError
from raygan.settings import PretrainedSettings

MIN_R_PRECISION, MIN_HITS = 0.04, 6


@dataclass(frozen=True)
class ExtractorSources:
    inception: str = PretrainedSettings().inception
    classifier: str = PretrainedSettings().inception
    dino: str = PretrainedSettings().dino
    clip: str = PretrainedSettings().clip
    judge: str | None = None


def choose_extractors(
    names: Collection[str], sources: ExtractorSources, models: Sequence[str]
) -> dict[str, FeatureExtractor]:
    """Pairs of encoders are named `encoders`, `encoders 2` and so on. There may be none."""
    by_name: dict[str, FeatureExtractor] = {
        "inception": extractors.InceptionExtractor(sources.inception),
        "classifier": extractors.ClassifierExtractor(sources.classifier),
        "dino": extractors.DinoExtractor(sources.dino),
        "clip": extractors.ClipExtractor(sources.clip),
        "pixels": extractors.PixelExtractor(),
        "colours": extractors.ColourExtractor(),
    }
    if "encoders" in names:
        for number, pair in enumerate(_pairs(sources.judge, models), start=1):
            by_name[f"encoders {number}" if number > 1 else "encoders"] = pair
    return {name: extractor for name, extractor in by_name.items() if kind(name) in names}


def kind(name: str) -> str:
    """The name by which a column asks for this extractor."""
    return name.partition(" ")[0]


def _pairs(named: str | None, models: Sequence[str]) -> list[EncoderExtractor]:
    """A pair favours the model that was trained with it, so every model is scored with each distinct pair."""
    if named:
        return [EncoderExtractor.load(named)]
    pairs = {}
    for model in models:
        with contextlib.suppress(NoImageEncoderError):  # It is scored with the others' pairs.
            pair = EncoderExtractor.load(model)
            pairs[tuple(pair.protocol.values())] = pair
    return [pairs[key] for key in sorted(pairs)]


def beats_chance(r_precision: float, photos: int) -> bool:
    """Chance gives an R-precision of 1%. The minimum of hits keeps a small split from passing by luck."""
    return r_precision >= MIN_R_PRECISION and r_precision * photos >= MIN_HITS
