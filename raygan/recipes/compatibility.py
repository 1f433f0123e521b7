"""Refusing the combinations of parts and losses that cannot work, or that would be ignored."""

import operator

from raygan.errors import RayganError
from raygan.networks.correctors import CORRECTORS
from raygan.networks.discriminators import DISCRIMINATORS
from raygan.networks.generators import GENERATORS
from raygan.networks.readers import READERS
from raygan.networks.system import photo_parts
from raygan.networks.upsampling import UPSAMPLERS
from raygan.objectives import LOSSES
from raygan.objectives.gan_phases import SAMPLES_FOR_A_TWIN
from raygan.settings import NO_PART, Settings

# The settings under `model` that only some kinds of generator honour, each with the value that turns it off.
GENERATOR_OPTIONS = {
    "generator.stages": 1,
    "generator.self_attention": False,
    "generator.modulation": False,
    "generator.skip_connections": False,
    "acm": False,
    "corrector": NO_PART,
}
MAX_IMAGE_SIZE = 512


def check(settings: Settings) -> None:
    _refuse_if(not settings.phases, "last_phase=matching leaves nothing to train with pretrained.encoders.")
    _check_networks(settings)
    _check_losses(settings)


def needs_boxes(settings: Settings) -> bool:
    parts = (GENERATORS[settings.model.generator.kind], DISCRIMINATORS[settings.discriminator.kind])
    return any(part.needs_box for part in parts)


def reads_regions(settings: Settings) -> bool:
    return settings.loss.damsm > 0 or "regions" in photo_parts(settings.model)


def _refuse_if(condition: object, message: str) -> None:
    if condition:
        raise RayganError(message)


def _check_networks(settings: Settings) -> None:
    model, own = settings.model, settings.model.generator
    generator, the_generator = GENERATORS[own.kind], f"The {own.kind} generator"
    _ = READERS[own.reader], UPSAMPLERS[own.upsampling], DISCRIMINATORS[settings.discriminator.kind]
    if model.has_corrector:
        corrector = CORRECTORS[model.corrector]
        corrector.check(model)
        _refuse_if(
            corrector.needs_features and not generator.gives_features,
            f"{the_generator} has no features for {model.corrector}. Choose another model.corrector.",
        )
        _refuse_if(
            corrector.edits_alone and generator.reads(model),
            f"{model.corrector} learns from a generator that sees no photo. Choose another model.corrector.",
        )
        _refuse_if(
            corrector.edits_alone and not settings.correction.swapped_captions,
            f"{model.corrector} would learn to change nothing. Set correction.swapped_captions=0.875.",
        )
    for option, off in GENERATOR_OPTIONS.items():
        _refuse_if(
            operator.attrgetter(option)(model) != off and option not in generator.options,
            f"{the_generator} cannot use model.{option}. Set model.{option}={str(off).lower()}.",
        )
    _refuse_if(
        own.first_size < generator.smallest_size,
        f"{the_generator} needs model.generator.first_size of at least {generator.smallest_size}.",
    )
    _refuse_if(
        model.image_size > MAX_IMAGE_SIZE,
        f"These stages end at {model.image_size} px, and the limit is {MAX_IMAGE_SIZE}. Use fewer.",
    )
    _refuse_if(
        own.noise < generator.least_noise,
        f"{the_generator} needs model.generator.noise of at least {generator.least_noise}.",
    )
    _refuse_if(
        settings.discriminator.shift and DISCRIMINATORS[settings.discriminator.kind].needs_box,
        "A shifted picture would leave its box. Set discriminator.shift=0.",
    )
    _refuse_if(
        settings.discriminator.shrink > 1 and not DISCRIMINATORS[settings.discriminator.kind].shrinks,
        f"The {settings.discriminator.kind} discriminator cannot shrink. Set discriminator.shrink=1.",
    )
    if generator.needs_photo:
        _refuse_if(
            settings.synthesis.photo_dropout or (model.has_corrector and settings.correction.photo_dropout),
            f"{the_generator} always needs its photo. Set photo_dropout to 0.",
        )
        _refuse_if(
            model.image_size != own.first_size,
            f"{the_generator} keeps its photo's size. Set model.corrector_scale=1.",
        )


def _check_losses(settings: Settings) -> None:
    loss, matching, reads = settings.loss, settings.matching, photo_parts(settings.model)
    for name in loss.own:
        LOSSES[name]
    _refuse_if(
        not (matching.damsm or matching.ranking),
        "The encoders would learn nothing. Set matching.damsm or matching.ranking above 0.",
    )
    _refuse_if(
        reads_regions(settings) and not matching.damsm and settings.pretrained.encoders is None,
        "loss.damsm and model.acm read regions, which only DAMSM pretraining learns. Set matching.damsm=1.",
    )
    _refuse_if(
        loss.word_level and not DISCRIMINATORS[settings.discriminator.kind].scores_words,
        f"The {settings.discriminator.kind} discriminator has no word-level head. Set loss.word_level=0.",
    )
    _refuse_if(
        loss.reconstruction and not reads,
        "loss.reconstruction needs a model that sees a photo. Set it to 0, or set model.acm=true.",
    )
    generator = GENERATORS[settings.model.generator.kind]
    _refuse_if(
        loss.stillness and (generator.reads(settings.model) or generator.needs_box),
        "loss.stillness compares pictures that differ only in their caption, so the generator may see no "
        "photo or box. Set it to 0.",
    )
    _refuse_if(
        loss.stillness and settings.synthesis.batch_size < SAMPLES_FOR_A_TWIN,
        f"loss.stillness needs synthesis.batch_size of at least {SAMPLES_FOR_A_TWIN}.",
    )
