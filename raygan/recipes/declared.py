"""Which settings the chosen parts read, and so which are valid and which affect the weights."""

import difflib
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from raygan.errors import RayganError
from raygan.networks.encoders import ENCODER_PARTS
from raygan.networks.system import declare_model, has_prior, photo_parts
from raygan.objectives import LOSSES, REGULARISERS, objective_class
from raygan.parts import PARTS_VARIABLE, Declaration, blaming_own_parts, own_files
from raygan.settings import NO_PART, PartConfig, Section, Settings, flatten, nest

MAX_IMAGE_SIZE = 512


def completed(settings: Settings) -> Settings:
    """With the defaults of the chosen parts filled in, and without the settings that none of them reads."""
    values, known = _common_values(settings), known_defaults()
    for name in (name for name, _ in settings.loss.own if name not in known):
        nearest = difflib.get_close_matches(name, known, n=1) if own_files() else []
        cure = (
            f"Did you mean {nearest[0]}?" if nearest else f"Set {PARTS_VARIABLE} to the file that defines it."
        )
        raise RayganError(f"There is no setting 'loss.own.{name}'. {cure}")
    with blaming_own_parts("Reading the settings"):
        for _, (section, config) in _declarations(settings):
            try:
                values |= flatten(config.of(settings.section(section)).model_dump(mode="json"), f"{section}.")
            except ValidationError as error:
                raise bad_setting(error, settings.recipe, f"{section}.") from error
    settings = Settings.model_validate(nest(values))
    if not settings.active_phases:
        raise RayganError("No phase has anything to train. Check last_phase and pretrained.encoders.")
    if (size := settings.model.image_size) > MAX_IMAGE_SIZE:
        raise RayganError(f"These stages end at {size} px, and the limit is {MAX_IMAGE_SIZE}. Use fewer.")
    if reads_regions(settings) and not (settings.pretrained.encoders or trains_regions(settings)):
        raise RayganError(
            "loss.damsm and model.acm read regions, which only DAMSM pretraining learns. "
            "Set matching.damsm=1."
        )
    return settings


def bad_setting(error: ValidationError, recipe: str, prefix: str = "") -> RayganError:
    first = error.errors()[0]
    name = (prefix + ".".join(map(str, first["loc"]))).strip(".")
    cause = first["msg"].removeprefix("Value error, ")
    if first["type"] == "missing":
        return RayganError(
            f"{recipe} does not set {name}. Set it, or extend a recipe that does, such as dm-gan."
        )
    shown = f" {name}" if isinstance(first["input"], Mapping) else f" {name}={first['input']}"
    return RayganError(f"Bad setting{shown.rstrip()}: {cause}.")


def may_change(name: str) -> bool:
    """Whether a setting leaves the meaning of the steps already taken as it is."""
    return (
        name in ("recipe", "max_steps", "last_phase", "validation.samples")
        or is_length(name)
        or name.startswith(("logging.", "runtime."))
    )


def is_length(name: str) -> bool:
    return name.endswith((".epochs", ".images"))


def open_lengths(settings: Settings, explicit: Collection[str]) -> list[str]:
    """The phases whose length the user has not stated."""
    stated = {name.rpartition(".")[0] for name in explicit if is_length(name)}
    return [phase for phase in settings.phases if settings.get(phase) and phase not in stated]


def names_read_until(settings: Settings, phase: str) -> set[str]:
    """The settings that act in this phase or before it."""
    later = settings.phases[settings.phases.index(phase) + 1 :]
    names = {name for name in _common_values(settings) if _owner(settings, name) not in later}
    for owner, (section, config) in _declarations(settings):
        names.update(f"{section}.{name}" for name in config.model_fields if owner not in later)
    return names - {"phases", "protocol", "size", "validation.judge", "model.finds_subject"}


def first_phase_to_train(settings: Settings, network: str) -> str | None:
    return next((phase for phase in settings.phases if network in _trains(settings, phase)), None)


def trains_encoders(settings: Settings, phase: str) -> bool:
    return not set(_trains(settings, phase)).isdisjoint(ENCODER_PARTS)


def makes_model(settings: Settings, phase: str) -> bool:
    """Whether a phase saves a model. Those that come before any picture can be drawn save the encoders."""
    is_before = (
        first_phase_to_train(settings, "generator") in settings.phases[settings.phases.index(phase) + 1 :]
    )
    return not (trains_encoders(settings, phase) or is_before)


def corrector_phase(settings: Settings) -> str | None:
    """The first phase that trains what `model.corrector` names."""
    return first_phase_to_train(settings, "corrector") or first_phase_to_train(settings, "editor")


def reads_layouts(settings: Settings, phase: str) -> bool:
    return objective_class(settings, phase).reads_layouts(settings)


def reads_regions(settings: Settings) -> bool:
    return settings.loss.weight("damsm") > 0 or "regions" in photo_parts(settings.model)


def trains_regions(settings: Settings) -> bool:
    phase = first_phase_to_train(settings, "image_encoder")
    return bool(phase and settings.section(phase).get("damsm"))


def term_weights(settings: Settings) -> list[str]:
    """The names of the settings that switch on a loss."""
    return [f"loss.{name}" for name in LOSSES.names() + REGULARISERS.names() if settings.loss.weight(name)]


def known_defaults() -> dict[str, list[Any]]:
    """The defaults of every setting that any registered part declares, by the last word of its name."""
    known: dict[str, list[Any]] = {
        name.removeprefix("own."): [] for name in LOSSES.names() + REGULARISERS.names()
    }
    configs = [PartConfig]
    for config in configs:
        configs += config.__subclasses__()
        for name, field in config.model_fields.items():
            known.setdefault(name, []).append(field.default)
    return known


def _declarations(settings: Settings) -> Iterator[tuple[str | None, Declaration]]:
    """Each declaration, with the first phase that it affects."""
    for network, declarations in declare_model(settings):
        phase = first_phase_to_train(settings, network)
        if network != "encoders" and not (phase or settings.pretrained.model):
            raise RayganError(f"No phase trains the {network}. Add one to phases.")
        yield from ((phase, declaration) for declaration in declarations)
    for phase in (phase for phase in settings.phases if _trains(settings, phase)):
        yield from ((phase, each) for each in objective_class(settings, phase).declare(settings, phase))


def _trains(settings: Settings, phase: str) -> tuple[str, ...]:
    objective = objective_class(settings, phase)
    return objective.trains if objective.applies(settings) else ()


def _owner(settings: Settings, name: str) -> str | None:
    """The first phase that a common setting affects, or None for all of them."""
    if name == "model.generator.noise" and has_prior(settings.model):
        return first_phase_to_train(settings, "prior")
    if name == "model.corrector":
        return settings.phases[-1] if settings.model.corrector == NO_PART else corrector_phase(settings)
    is_of_gan = name.startswith(("model.generator.", "discriminator."))
    return first_phase_to_train(settings, "generator") if is_of_gan else None


def _common_values(section: Section, prefix: str = "") -> dict[str, Any]:
    """The settings that belong to no part, by their dotted names."""
    values: dict[str, Any] = {}
    for name in type(section).model_fields:
        value = getattr(section, name)
        values |= (
            _common_values(value, f"{prefix}{name}.")
            if isinstance(value, Section)
            else {prefix + name: value}
        )
    return values
