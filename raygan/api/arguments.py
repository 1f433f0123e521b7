"""The types of the arguments that the functions share, and checking what is given for them."""

import difflib
import functools
import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, TypedDict, get_args

from raygan.errors import RayganError

if TYPE_CHECKING:
    from raygan.training.planning import WorkerRange

Location = str | os.PathLike[str]  # A path, a URL, or a result of one of the functions.
Size = Literal["tiny", "paper"]
Device = Literal["gpu", "cpu"]
Names = Sequence[str] | str  # A list, or one string with commas.
Workers = int | tuple[int, int] | str  # A number or a range, such as (2, 8) or "2-8".


class SourceOptions(TypedDict, total=False):
    """How to read a source that is ambiguous or lacks captions. See docs/data.md."""

    captions: Location | None
    image_column: str | None
    caption_column: str | None
    label_column: str | None
    split_column: str | None
    caption_template: str | None
    captioner: Location | None


def checked[**Arguments, Result](function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Checks the arguments against their annotations, as the command's parser does. Paths become text."""

    @functools.wraps(function)
    def call(*positional: Arguments.args, **named: Arguments.kwargs) -> Result:
        signature = inspect.signature(function)
        bound = signature.bind(*positional, **named)
        for name, value in bound.arguments.items():
            parameter = signature.parameters[name]
            if parameter.kind is parameter.VAR_KEYWORD:
                types = get_args(parameter.annotation)[0].__annotations__
                for key in (key for key in value if key not in types):
                    nearest = difflib.get_close_matches(key, [*signature.parameters, *types], n=1)
                    cure = "".join(f" Did you mean {other!r}?" for other in nearest)
                    raise TypeError(f"{function.__name__}() has no argument {key!r}.{cure}")
                bound.arguments[name] = {key: _valid(key, value[key], types[key]) for key in value}
            else:
                bound.arguments[name] = _valid(name, value, parameter.annotation)
        return function(*bound.args, **bound.kwargs)

    return call


def _valid(name: str, value: Any, annotation: Any) -> Any:
    from pydantic import TypeAdapter, ValidationError

    try:
        return TypeAdapter(annotation).validate_python(plain(value))
    except ValidationError as error:
        raise RayganError(f"Bad argument {name}={value!r:.80}: {error.errors()[0]['msg']}.") from None


def plain(value: Any) -> Any:
    """As a file of settings could hold it."""
    from upath import UPath

    if isinstance(value, Mapping):
        return {key: plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [plain(each) for each in value]
    if isinstance(value, UPath):
        return str(value)
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    return value.tolist() if hasattr(value, "tolist") else value  # NumPy's and torch's numbers.


def refuse_outside(name: str, value: int | None, least: int, most: float = float("inf")) -> None:
    if value is not None and not least <= value <= most:
        limit = f" to {most:,}" if most < float("inf") else ""
        raise RayganError(f"{name} is {value}. Give a number from {least}{limit}.")


def listed(names: Names | None) -> Sequence[str] | None:
    return [name.strip() for name in names.split(",")] if isinstance(names, str) else names


def worker_range(workers: Workers | None) -> "WorkerRange | None":
    if workers is None:
        return None
    text = "-".join(map(str, workers)) if isinstance(workers, tuple) else str(workers)
    match = re.fullmatch(r"(\d{1,4})(?:\s*[-:]\s*(\d{1,4}))?", text.strip())
    if not (match and 1 <= int(match[1]) <= int(match[2] or match[1])):
        raise RayganError(f"--workers is {text}. Give a number from 1, or a range such as 2-8.")
    from raygan.training.planning import WorkerRange

    return WorkerRange(int(match[1]), int(match[2] or match[1]))


def overrides(settings: Mapping[str, Any] | None, steps: int | None, seed: int | None) -> dict[str, Any]:
    """By their dotted names."""
    from raygan.settings import flatten

    given = {name: value for name, value in {"max_steps": steps, "seed": seed}.items() if value is not None}
    return flatten(settings or {}) | given
