"""From a recipe, a size and dotted overrides to checked settings."""

import contextlib
import difflib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from pydantic import ValidationError

from raygan.errors import RayganError
from raygan.recipes.layers import find, layers_of, merge
from raygan.settings import OpenSection, Section, Settings, Size, flatten, nest

Overrides = Mapping[str, Any]


def resolve(recipe: str, size: Size, overrides: Overrides | None = None, *, strict: bool = True) -> Settings:
    """A setting of the user's that no part has is an error. With `strict`, so is one that nothing reads."""
    refuse_unread([(recipe, overrides or {})], size, strict=strict)
    return _resolved(recipe, size, overrides or {})


def at_resolution(recipe: str, size: Size, overrides: Overrides, pixels: int) -> dict[str, Any]:
    """The override that makes the finished pictures this large: the number of stages, or the one's size."""
    from raygan.networks.generators import GENERATORS
    from raygan.recipes.declared import MAX_IMAGE_SIZE

    model = _resolved(recipe, size, overrides).model
    own, scale = model.generator, model.image_size // model.generator.sizes[-1]
    if own.get("stages"):
        name, values = "stages", {scale * own.first_size << more: 1 + more for more in range(4)}
    else:
        name, values = "first_size", {scale * each: each for each in GENERATORS[own.kind].first_sizes}
    possible = [side for side in values if side <= MAX_IMAGE_SIZE]
    if pixels not in possible:
        sides = ", ".join(map(str, possible))
        raise RayganError(
            f"--resolution is {pixels}. At {size} size, {find(recipe).stem} draws at {sides} px."
        )
    if overrides.get(f"model.generator.{name}", values[pixels]) != values[pixels]:
        raise RayganError(f"--resolution and model.generator.{name} disagree. Leave one out.")
    return {f"model.generator.{name}": values[pixels]}


def refuse_unread(variants: Sequence[tuple[str, Overrides]], size: Size, *, strict: bool = True) -> None:
    """Each setting that the user states must be read under one of these recipes with their overrides.

    A value that is off, or is the setting's default, passes: it is obeyed.
    """
    from raygan.recipes.declared import known_defaults

    read = {name for recipe, overrides in variants for name in _names(recipe, size, overrides)}
    known = known_defaults()
    for recipe, overrides in variants:
        *of_files, of_command = (layer for layer in layers_of(recipe, size, overrides) if layer.is_explicit)
        read_by_file = set[str]()  # A file's settings may be for a part that the overrides then replace.
        with contextlib.suppress(RayganError):
            read_by_file.update(_names(recipe, size, {}) if of_files else ())
        for layer, allowed in [*((layer, read | read_by_file) for layer in of_files), (of_command, read)]:
            for name, value in flatten(layer.values).items():
                defaults = known.get(name.rpartition(".")[2]) if "." in name else None
                if name not in allowed and defaults is None:
                    raise _unknown(name, read)
                if strict and not (
                    name in allowed or layer.is_complete or not value or value in (defaults or ())
                ):
                    raise RayganError(
                        f"Nothing in {find(recipe).stem} reads {name} with these settings: its part is off, "
                        "or does not apply. `raygan recipes NAME` lists what is read."
                    )


def _resolved(recipe: str, size: Size, overrides: Overrides) -> Settings:
    # Imported here so that listing the recipes does not wait for torch.
    from raygan.recipes.declared import bad_setting, completed

    values = merge(layer.values for layer in layers_of(recipe, size, overrides))
    phases = values.get("phases", Settings.model_fields["phases"].default)
    places = {*_places(Settings), *(f"{phase}.*" for phase in (phases if isinstance(phases, list) else ()))}
    placed = {
        name: value
        for name, value in values.items()
        if name in places or (f"{name.rpartition('.')[0]}.*" in places and f"{name}.*" not in places)
    }
    try:
        settings = Settings.model_validate(nest(placed | {"recipe": find(recipe).stem, "size": size}))
    except ValidationError as error:
        raise bad_setting(error, recipe) from error
    return completed(settings)


def _names(recipe: str, size: Size, overrides: Overrides) -> set[str]:
    return flatten(_resolved(recipe, size, overrides).model_dump()).keys() - {"recipe", "size"}


def _places(section: type[Section], prefix: str = "") -> Iterator[str]:
    """The names of the common settings, and `SECTION.*` for each section where parts declare theirs."""
    if issubclass(section, OpenSection):
        yield f"{prefix}*"
    for name, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            yield from _places(field.annotation, f"{prefix}{name}.")
        else:
            yield prefix + name


def _unknown(name: str, read: set[str]) -> RayganError:
    nearest = sorted(other for other in read if other.endswith(f".{name}"))
    nearest = nearest or difflib.get_close_matches(name, read, n=1)
    cure = f"Did you mean {' or '.join(nearest)}?" if nearest else "`raygan recipes NAME` lists them."
    return RayganError(f"There is no setting {name!r}. {cure}")
