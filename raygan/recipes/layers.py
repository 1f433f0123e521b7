"""Reading recipe files and overrides as layers of values."""

import difflib
import functools
from collections.abc import Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import yaml
from pydantic import BaseModel, ValidationError
from upath import UPath

from raygan.errors import RayganError
from raygan.files import locate
from raygan.settings import Size, flatten

BUILT_IN = Path(__file__).parent
# A block of each of these names applies only where the other layers give its setting this value.
_CONDITIONS = {
    "with_recolouring": ("model.corrector", "recolouring"),
    "under_paper_protocol": ("protocol", "paper"),
}
NOT_SETTINGS = ("description", "extends", "at_tiny_size", "at_paper_size", *_CONDITIONS)
SWEEP_RESULT = "The best of a sweep"  # How the description of a sweep's best.yaml starts.
OTHER_LENGTH = {"epochs": "images", "images": "epochs"}
GENERATOR_KIND = "model.generator.kind"
# The runs, models and sweep results of swift-1 are stored under the name swift. So swift means swift-1
# wherever that generator, or the loss that only it reads, is asked for.
_SWIFT, _FIRST_KIND, _FIRST_LOSS = UPath(BUILT_IN / "swift.yaml"), "modulated", "loss.stillness"


def names() -> list[str]:
    return sorted(path.stem for path in BUILT_IN.glob("*.yaml"))


def describe(recipe: str) -> str:
    return str(_read(find(recipe)).get("description", ""))


def parse_overrides(words: Iterable[str]) -> dict[str, Any]:
    """Read `KEY=VALUE` words, each value as YAML."""
    overrides = {}
    for word in words:
        key, equals, value = word.partition("=")
        try:
            overrides[key] = yaml.safe_load(value)
        except yaml.YAMLError as error:
            raise RayganError(f"Cannot read the value in {word!r}. Write it as in YAML.") from error
        if not (equals and value):
            raise RayganError(f"{word!r} is not a setting. Write KEY=VALUE, such as loss.damsm=5.")
    return overrides


def explicit_names(recipe: str, size: Size, overrides: Mapping[str, Any]) -> list[str]:
    """The settings that the user states, in the overrides or in recipe files of their own."""
    return sorted(merge(layer.values for layer in layers_of(recipe, size, overrides) if layer.is_explicit))


def design_for(recipe: str, generator: str, swept: Collection[str] = ()) -> dict[str, str]:
    """The override, if one is needed, for a recipe to go on from this generator or sweep these settings."""
    is_earlier = generator == _FIRST_KIND or _FIRST_LOSS in swept
    return {GENERATOR_KIND: _FIRST_KIND} if is_earlier and _lineage(find(recipe))[0][0] == _SWIFT else {}


class Layer(NamedTuple):
    values: Mapping[str, Any]
    is_explicit: bool
    # From a file that extends nothing, or that a sweep wrote. It may hold values for parts that are off.
    is_complete: bool = False


def layers_of(recipe: str, size: Size, overrides: Mapping[str, Any]) -> list[Layer]:
    """Later layers win: each ancestor and then its size, the blocks whose condition holds, the overrides."""
    lineage = _lineage(find(recipe))
    layers = _layers(lineage, size, overrides)
    stated = merge(layer.values for layer in layers)
    if lineage[0][0] == _SWIFT and (stated.get(GENERATOR_KIND) == _FIRST_KIND or stated.get(_FIRST_LOSS)):
        return _layers([(_SWIFT, _read(find("swift-1"))), *lineage[1:]], size, overrides)
    return layers


def _layers(
    lineage: list[tuple[UPath, dict[str, Any]]], size: Size, overrides: Mapping[str, Any]
) -> list[Layer]:
    layers, conditional, last = [], [], Layer(overrides, True)
    for path, document in lineage:
        is_complete = "extends" not in document or str(document.get("description")).startswith(SWEEP_RESULT)
        layer = functools.partial(Layer, is_explicit=path.parent != UPath(BUILT_IN), is_complete=is_complete)
        layers.append(layer({key: value for key, value in document.items() if key not in NOT_SETTINGS}))
        layers.append(layer(document.get(f"at_{size}_size") or {}))
        conditional += [(when, layer(document.get(block) or {})) for block, when in _CONDITIONS.items()]
    stated = merge(layer.values for layer in [*layers, last])
    return [*layers, *(layer for (name, value), layer in conditional if stated.get(name) == value), last]


def find(recipe: str, beside: UPath | None = None) -> UPath:
    if recipe in names():
        return UPath(BUILT_IN / f"{recipe}.yaml")
    path = locate(recipe) if beside is None or "://" in recipe else beside.parent / recipe
    if not path.is_file():
        raise RayganError(f"There is no recipe or file {recipe!r}. The recipes are {', '.join(names())}.")
    return path


def _read_mapping(path: UPath, kind: str) -> dict[str, Any]:
    try:
        document = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise RayganError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(document, dict):
        raise RayganError(f"{path} is not {kind}: it must hold `name: value` pairs.")
    return document


def read_section[Parsed: BaseModel](
    path: UPath, section: type[Parsed], kind: str, changes: Mapping[str, Any] | None = None
) -> Parsed:
    return parse_section(_read_mapping(path, kind) | dict(changes or {}), section, str(path))


def parse_section[Parsed: BaseModel](values: Mapping[str, Any], section: type[Parsed], source: str) -> Parsed:
    """`source` says, for messages, where the values are from."""
    try:
        return section.model_validate(values)
    except ValidationError as error:
        first = max(error.errors(), key=lambda each: each["type"] == "extra_forbidden")
        place, cause = ".".join(map(str, first["loc"])), first["msg"].removeprefix("Value error, ")
        if first["type"] == "extra_forbidden":
            nearest = difflib.get_close_matches(str(first["loc"][-1]), section.model_fields, n=1)
            cause = "no such key" + "".join(f". Did you mean {name}" for name in nearest)
        raise RayganError(
            f"In {source}, {place or 'the top level'}: {cause}{'?' if 'mean' in cause else '.'}"
        ) from error


def _read(path: UPath) -> dict[str, Any]:
    document = _read_mapping(path, "a recipe")
    for block in NOT_SETTINGS[2:]:
        if not isinstance(document.get(block) or {}, dict):
            raise RayganError(f"In {path}, {block} must hold `name: value` pairs.")
    return document


def _lineage(path: UPath, descendants: tuple[UPath, ...] = ()) -> list[tuple[UPath, dict[str, Any]]]:
    """The recipe's ancestors, oldest first, then itself."""
    if path.resolve() in descendants:
        raise RayganError(f"{path} extends itself. Have it extend one of {', '.join(names())}.")
    document = _read(path)
    if "extends" not in document:
        return [(path, document)]
    parent = find(str(document["extends"]), beside=path)
    return [*_lineage(parent, (*descendants, path.resolve())), (path, document)]


def merge(layers: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for layer in map(flatten, layers):
        for name, value in layer.items():
            # A length in one unit replaces an earlier layer's length in the other.
            section, _, key = name.rpartition(".")
            if key in OTHER_LENGTH and value is not None:
                merged.pop(f"{section}.{OTHER_LENGTH[key]}", None)
        merged |= layer
    return merged
