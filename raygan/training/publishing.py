"""What each checkpoint exports from the EMA weights: the model, samples, a score and the best model."""

import itertools
from collections.abc import Callable, Mapping

import numpy as np
from PIL import Image
from upath import UPath

from raygan.data.photos import open_photo
from raygan.data.subsets import Subset
from raygan.evaluation.extractors import EncoderExtractor
from raygan.evaluation.samples import sample_sheet
from raygan.evaluation.validation import Validation, Validator
from raygan.inference.captions import typical_captions
from raygan.inference.model import Model
from raygan.inference.model_card import describe, write_card
from raygan.inference.model_folder import (
    ENCODERS,
    Card,
    EncodersCard,
    snapshot,
    write_encoders,
    write_model,
)
from raygan.inference.requests import MAX_CAPTION_CHARACTERS
from raygan.networks.discriminators import DISCRIMINATORS
from raygan.networks.generators import GENERATORS
from raygan.networks.system import System, photo_parts
from raygan.objectives import LOSSES
from raygan.recipes.declared import corrector_phase, first_phase_to_train, trains_regions
from raygan.settings import PretrainedSettings
from raygan.training.best import keep_best
from raygan.training.origin import origin_of
from raygan.training.run import Best, Run
from raygan.training.saver import Write

SHEET_ROWS = 6
_PHOTOS_FOR_EXAMPLES = 33
# Validation and sample sheets each draw at most this fraction of the images that the phase trains on.
MAX_EVAL_FRACTION = 1 / 8
# Before this many images, every model is poor, and a warning would say nothing.
WARN_AFTER_IMAGES = 20_000


class Publisher:
    def __init__(
        self,
        run: Run,
        phase: str,
        averaged: System,
        training: Subset,
        validation: Subset,
        warn: Callable[[str], object],
    ) -> None:
        if corrector_phase(run.settings) in run.phases_after(phase):
            averaged.without_corrector()  # It has not been trained yet.
        self._run, self._phase, self._warn = run, phase, warn
        self._model = Model(_card(run, _example_captions(training)), averaged)
        averaged.corrects_text = self._model.card.corrects_text
        settings = run.settings
        images = run.steps_wanted(phase) * settings.images_per_step(phase)
        affordable = max(2, int(MAX_EVAL_FRACTION * images))
        shown = validation if len(validation) > 1 else training
        self._examples = _captions_with_other_photos(self._model, shown, min(SHEET_ROWS, affordable))
        self._samples = min(settings.validation.samples, len(validation), affordable)
        self._validator, self._warned = None, set[str]()
        if self._samples >= 2:
            extractor = EncoderExtractor.load(settings.validation.judge or str(run.encoders_folder))
            size, zoom = self._model.image_size, settings.data.resize_before_crop
            data, fingerprint = settings.data, run.record.data.fingerprint
            identity = settings.validation.judge and [fingerprint, data.validation_share, data.hold_out]
            self._validator = Validator(validation, self._samples, extractor, size, zoom, identity)

    def validate(self, step: int) -> Validation | None:
        if self._validator is None:
            return None
        validation = self._validator(self._model)
        images = step * self._run.settings.images_per_step(self._phase)
        if images >= WARN_AFTER_IMAGES:
            warnings = self._validator.warnings(validation)
            for kind in warnings.keys() - self._warned:
                self._warn(f"warning: {self._phase}, step {step:,}: {warnings[kind]}")
            self._warned = set(warnings)
        return validation

    def sheet(self) -> Image.Image:
        return sample_sheet(self._model, self._examples)

    def model_write(self, step: int, validation: Validation | None) -> Write:
        """Writes the model as it is now, and keeps it as the best if it is."""
        run, card, weights = self._run, self._model.card, snapshot(self._model.system.state_dict())
        metadata = {"phase": self._phase, "step": str(step)}

        earlier = self._earlier_best(step) if validation else {}
        scored = {
            task: Best(phase=self._phase, step=step, score=score, samples=self._samples)
            for task, score in (validation.by_task if validation else {}).items()
        }

        def write() -> None:
            write_model(run.model_folder, card, weights, metadata)
            self._write_card(run.model_folder, step, scored)
            if scored:
                keep_best(run, card, weights, scored, earlier)
                if any(best == scored.get(task) for task, best in run.best().items()):
                    self._write_card(run.best_folder, step, run.best())

        return write

    def _write_card(self, folder: UPath, step: int, scored: Mapping[str, Best]) -> None:
        write_card(folder, describe(self._model, origin_of(self._run, self._phase, step, scored)))

    def _earlier_best(self, step: int) -> dict[str, Best]:
        """The scores in `best/`, measured again if the sample count changed. A smaller picture size loses."""
        assert self._validator is not None
        phases = self._run.settings.phases
        place = (phases.index(self._phase), step)
        is_larger = self._model.image_size > self._run.settings.model.generator.sizes[-1]
        earlier = {
            task: best
            for task, best in self._run.best().items()
            if (phases.index(best.phase), best.step) < place and (best.phase == self._phase or not is_larger)
        }
        if all(best.samples == self._samples for best in earlier.values()):
            return earlier
        model = Model.load(self._run.best_folder, str(self._model.device))
        return {
            task: earlier[task].model_copy(update={"score": score, "samples": self._samples})
            for task, score in self._validator(model).by_task.items()
            if task in earlier
        }


def publish_encoders(run: Run, system: System) -> None:
    settings, words = run.settings, run.record.vocabulary
    card = EncodersCard(
        regions_trained=trains_regions(settings), networks=settings.model.encoders, vocabulary=words
    )
    write_encoders(run.encoders_folder, card, system)


def _captions_with_other_photos(model: Model, examples: Subset, rows: int) -> list[tuple[str, Image.Image]]:
    """The same at every checkpoint. Each caption comes with the next one's photo, to be edited."""
    records = (examples.split[int(row)] for row in np.random.default_rng(0).permutation(examples.rows))
    pairs = ((record.captions[0][:MAX_CAPTION_CHARACTERS], record.image) for record in records)
    usable = list(itertools.islice((pair for pair in pairs if model.tokenizer.encode(pair[0])), rows))
    return [
        (caption, open_photo(usable[(row + 1) % len(usable)][1])) for row, (caption, _) in enumerate(usable)
    ]


def _example_captions(training: Subset) -> list[str]:
    rows = np.unique(training.rows[np.linspace(0, len(training) - 1, _PHOTOS_FOR_EXAMPLES, dtype=int)])
    return typical_captions(training.split.captions_of(rows.tolist()).values())


def _card(run: Run, examples: list[str]) -> Card:
    settings, model = run.settings, run.settings.model

    def has_photo_dropout(phase: str | None) -> bool:
        return bool(phase and settings.section(phase).get("photo_dropout"))

    corrects_text = not photo_parts(model) or has_photo_dropout(corrector_phase(settings))
    reads_photo = bool(GENERATORS[model.generator.kind].reads(model))
    is_enlarged = model.image_size > model.generator.sizes[-1]
    terms = [LOSSES[name] for name in LOSSES.names() if settings.loss.weight(name)]
    reads_features = DISCRIMINATORS[settings.discriminator.kind].reads_regions or any(
        getattr(term, "reads_features", False) for term in terms
    )
    return Card(
        recipe=settings.recipe,
        needs_photo=(reads_photo and not has_photo_dropout(first_phase_to_train(settings, "generator")))
        or (is_enlarged and not corrects_text),
        corrects_text=corrects_text,
        trained_against_inception=reads_features and model.encoders.backbones == "pretrained",
        trained_against_clip=reads_features and model.encoders.backbones == "clip",
        regions_trained=ENCODERS.read(run.encoders_folder)["regions_trained"],
        examples=examples,
        dino=(settings.pretrained if model.finds_subject else PretrainedSettings()).dino,
        networks=model,
        vocabulary=run.record.vocabulary,
        synonyms=run.record.synonyms,
    )
