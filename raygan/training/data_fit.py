"""Fitting a new run to its data, and refusing data that it cannot learn from."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Collection

import numpy as np
from numpy.typing import NDArray

from raygan.data.caption_statistics import CaptionStatistics
from raygan.data.colour_words import COLOURS
from raygan.data.photos import upright_size
from raygan.data.records import PHOTO_SIDE
from raygan.data.store import Store
from raygan.data.subsets import Subset
from raygan.data.tokenizers import WordTokenizer, commonest_words, split_words
from raygan.errors import RayganError
from raygan.inference.model_folder import find_model, read_card
from raygan.networks.discriminators import DISCRIMINATORS
from raygan.networks.editors import EDITORS
from raygan.networks.generators import GENERATORS
from raygan.networks.system import has_editor
from raygan.networks.text_encoder import TEXT_ENCODERS, tokenizer_for
from raygan.recipes.declared import open_lengths
from raygan.settings import FIRST_SIZE, PUBLISHED_WORDS, Settings
from raygan.training.synonyms import find_synonyms

LEAST_KNOWN_WORDS = 0.5
LEAST_KEPT_WORDS = 0.9  # The published length keeps 93% of CUB's words.
LEAST_NAMING_COLOURS = 0.2  # Of the captions.
MOST_WORDS = 256
MOST_SCALING = 4
_PHOTOS_MEASURED = 33
_FAIR_UPSCALE = 1.5
_POOLING, _FINDS_SUBJECT = "model.encoders.pooling", "model.finds_subject"


def fitted_to_captions(
    settings: Settings, explicit: Collection[str], vocabulary: list[str], captions: CaptionStatistics
) -> tuple[Settings, list[str]]:
    """With the caption length chosen, and the vocabulary that was brought in extended."""
    encoders, pretrained = settings.model.encoders, settings.pretrained
    if not pretrained.encoders:
        vocabulary = list(dict.fromkeys([*vocabulary, *_learned_vocabulary(settings, captions)]))
    tokenizer = tokenizer_for(encoders, vocabulary)
    lengths = np.array([len(tokenizer.encode(caption)) for caption in captions.sample])
    if (
        pretrained.encoders
        and vocabulary  # A pretrained tokenizer has none, and knows every word.
        and (known := lengths.sum() / sum(map(len, map(split_words, captions.sample)))) < LEAST_KNOWN_WORDS
    ):
        raise RayganError(
            f"{pretrained.encoders} knows {known:.0%} of these captions' words. "
            "Give this data set's own encoders, or leave out pretrained.encoders."
        )
    words = settings.data.words or _caption_length(lengths)
    changes: dict[str, object] = {"data.words": words}
    is_open = encoders.get("pooling") and not (
        pretrained.encoders or pretrained.model or _POOLING in explicit
    )
    if is_open and words > PUBLISHED_WORDS:
        changes[_POOLING] = "max"
    return settings.changed(changes), vocabulary


def _learned_vocabulary(settings: Settings, captions: CaptionStatistics) -> list[str]:
    tokenizer, most = TEXT_ENCODERS[settings.model.encoders.text].tokenizer, settings.data.max_vocabulary
    if tokenizer is not WordTokenizer:
        return tokenizer.learn_vocabulary(captions.sample)
    if not (words := commonest_words(captions.word_counts, most)):
        raise RayganError(
            f"These captions have over {most:,} different words, and none is commoner than the others.\n"
            "Check that they are descriptions and not ids, or raise data.max_vocabulary."
        )
    return words


def with_scaled_lengths(settings: Settings, explicit: Collection[str], photos: int) -> Settings:
    """A recipe's lengths suit `data.reference_photos`. Four times the photos get twice the images."""
    if not (reference := settings.data.reference_photos):
        return settings
    scale = np.clip(np.sqrt(photos / reference), 1 / MOST_SCALING, MOST_SCALING)
    lengths = {
        f"{phase}.images": settings.schedule(phase).images for phase in open_lengths(settings, explicit)
    }
    return settings.changed({name: math.ceil(scale * images) for name, images in lengths.items() if images})


def synonyms_for(
    settings: Settings, vocabulary: list[str], captions: CaptionStatistics, say: Callable[[str], object]
) -> dict[str, str]:
    if not (settings.data.synonyms and vocabulary):  # A pretrained tokenizer has none, and knows every word.
        return {}
    learned = set[str]()
    if settings.pretrained.model:
        card = read_card(find_model(settings.pretrained.model))
        learned = set(card.synonyms or card.vocabulary)
    known = set(vocabulary)
    counts = Counter({word: count for word, count in captions.word_counts.items() if word in known})
    return find_synonyms(counts, captions.estimated_captions, learned, settings.pretrained, say)


def _caption_length(lengths: NDArray[np.int64]) -> int:
    """The published length if it keeps nearly all the words, or else one that 99% of the captions fit."""
    if lengths.clip(max=PUBLISHED_WORDS).sum() >= LEAST_KEPT_WORDS * lengths.sum():
        return PUBLISHED_WORDS
    return int(np.percentile(lengths, 99, method="higher").clip(PUBLISHED_WORDS, MOST_WORDS))


def photo_side(settings: Settings) -> int:
    """The shorter side that stored photos need, so that training never enlarges one that was shrunk."""
    return max(PHOTO_SIDE, int(settings.model.image_size * settings.data.resize_before_crop))


def fitted_to_photos(settings: Settings, explicit: Collection[str], training: Subset) -> Settings:
    if _are_drawn(training) and not (_FINDS_SUBJECT in explicit or _recolours(settings)):  # They are framed.
        settings = settings.changed({_FINDS_SUBJECT: False})
    return _at_suitable_size(settings, explicit, training)


def against_recolouring(
    settings: Settings, explicit: Collection[str], training: Subset, captions: CaptionStatistics
) -> str | None:
    """Why the masked editor suits this data better, if it does."""
    if not _recolours(settings) or "model.corrector" in explicit:
        return None
    if _are_drawn(training):
        return "DINOv2 finds the parts of drawn birds poorly"
    naming = sum(not COLOURS.keys().isdisjoint(split_words(caption)) for caption in captions.sample)
    if naming < LEAST_NAMING_COLOURS * len(captions.sample):
        return "Few of these captions name a colour in English"
    return None


def _recolours(settings: Settings) -> bool:
    return has_editor(settings.model) and EDITORS[settings.model.corrector].recolours


def _are_drawn(training: Subset) -> bool:
    return training.split.read(0, ["masks"])["masks"] is not None


def _at_suitable_size(settings: Settings, explicit: Collection[str], training: Subset) -> Settings:
    """A generator that suits any size draws no larger than the photos are, unless it is told to."""
    own, kind = settings.model.generator, GENERATORS[settings.model.generator.kind]
    if not kind.grows or FIRST_SIZE in explicit:
        return settings
    side = _typical_side(training)
    suitable = [size for size in kind.first_sizes if size <= min(own.first_size, side * _FAIR_UPSCALE)]
    return settings.changed({FIRST_SIZE: max([*suitable, _least_size(settings)])})


def _least_size(settings: Settings) -> int:
    """Of a generator that suits any size. An editor that is already trained cannot shrink with it."""
    own, of_editor = settings.model.generator, settings.pretrained.model and settings.model.get("editor_size")
    return max(GENERATORS[own.kind].first_sizes[0], min(of_editor or 0, own.first_size))


def _typical_side(training: Subset) -> int:
    rows = training.rows[np.linspace(0, len(training) - 1, _PHOTOS_MEASURED, dtype=int)].tolist()
    training.split.expect(rows)
    files = (training.split.read(row, ["image"])["image"] for row in set(rows))
    return statistics.median_high(min(upright_size(file)) for file in files)


def refuse_unfit_data(settings: Settings, store: Store, training: Subset) -> None:
    parts = (GENERATORS[settings.model.generator.kind], DISCRIMINATORS[settings.discriminator.kind])
    if any(part.needs_box for part in parts) and not store.has_boxes:
        raise RayganError(
            f"{settings.recipe} needs a box around each subject, and this data has none. CUB has them."
        )
    size = settings.model.image_size
    if size > store.photo_side and store.shrunk_photos:
        raise RayganError(
            f"The model draws at {size} px, and {store.path} holds photos that were shrunk to "
            f"{store.photo_side} px.\nGive their source to --data, or prepare it again with "
            f"--photo-side {photo_side(settings)}."
        )
    side = _typical_side(training)
    # Drawn birds are flat shapes, which stand in for real data at any size.
    if size > side * settings.data.max_upscale and not _are_drawn(training):
        is_fixed = settings.pretrained.model and not (parts[0].grows and size > _least_size(settings))
        cure = "Leave out --from" if is_fixed else "Give a lower --resolution"
        raise RayganError(
            f"The model draws at {size} px, and these photos have about {side} px, so it would learn blur.\n"
            f"{cure}, or set data.max_upscale={-(-size // side)} to enlarge them anyway."
        )
