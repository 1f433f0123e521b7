"""The named parts that settings choose from. A user's own file adds to them: see docs/extending.md."""

import functools
import os
import runpy
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from raygan.errors import RayganError

PARTS_VARIABLE = "RAYGAN_PARTS"
Part = TypeVar("Part", bound=Callable[..., Any])


class Registry(Generic[Part]):
    def __init__(self, kind: str) -> None:
        self._kind = kind
        self._parts: dict[str, Part] = {}

    def register(self, name: str) -> Callable[[Part], Part]:
        def add(part: Part) -> Part:
            if name in self._parts:
                raise RayganError(f"There is a {self._kind} named {name!r} already. Choose another name.")
            self._parts[name] = part
            return part

        return add

    def __getitem__(self, name: str) -> Part:
        # A model or a recipe only ever names a part. Which files run is the user's choice alone.
        if name not in self._parts:
            for file in own_files():
                _run_once(file)
        if name not in self._parts:
            raise RayganError(
                f"There is no {self._kind} {name!r}. Choose from {', '.join(sorted(self._parts))}, "
                f"or set {PARTS_VARIABLE} to the file that defines it."
            )
        return self._parts[name]


def own_files() -> list[str]:
    names = os.environ.get(PARTS_VARIABLE, "").split(os.pathsep)
    return [str(Path(name).expanduser().absolute()) for name in names if name]


def parts_environment() -> dict[str, str]:
    """For workers, which have another current folder."""
    return {PARTS_VARIABLE: os.pathsep.join(own_files())}


@functools.cache
def _run_once(file: str) -> None:
    if not Path(file).is_file():
        raise RayganError(f"{PARTS_VARIABLE} names {file}, which is not a file.")
    runpy.run_path(file)
