"""The named parts that settings choose from. A user's own file adds to them: see docs/extending.md."""

import contextlib
import inspect
import os
import runpy
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, ClassVar

from raygan.errors import RayganError
from raygan.settings import PartConfig, Settings

PARTS_VARIABLE = "RAYGAN_PARTS"
Declaration = tuple[str, type[PartConfig]]  # A section's dotted name, and the settings that are read there.
# By path: the files that have registered parts in this process, and whether a worker could run them too.
_loaded_files: dict[str, bool] = {}


class Part:
    """Something that a setting chooses. A nested `Config` class declares its own settings."""

    section: ClassVar[str]  # Where those settings go.
    Config: ClassVar[type[PartConfig]] = PartConfig

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        """All that it reads under these settings. It raises RayganError for those that it cannot work with.

        Each declaration is validated before the next is asked for.
        """
        yield cls.section, cls.Config


class Registry[Entry: Callable[..., Any]]:
    def __init__(self, kind: str, base: type | tuple[type, ...] = (), own_prefix: str = "") -> None:
        """A class must extend `base`. The names of a user's own parts get `own_prefix`."""
        self._kind, self._base, self._own_prefix = kind, base, own_prefix
        self._parts: dict[str, tuple[Entry, str]] = {}

    def register(self, name: str) -> Callable[[Entry], Entry]:
        caller = sys._getframe(1).f_globals  # `inspect.stack` would add 10 ms to every registration.
        file = str(Path(caller.get("__file__", "")).absolute())
        if not caller["__name__"].startswith("raygan."):
            name, _loaded_files[file] = self._own_prefix + name, caller["__name__"] != "__main__"

        def add(part: Entry) -> Entry:
            if name in self._parts and self._parts[name][1] != file:
                raise RayganError(f"There is a {self._kind} named {name!r} already. Choose another name.")
            if isinstance(self._base, type) and isinstance(part, type) and not issubclass(part, self._base):
                raise RayganError(f"The {self._kind} {name!r} must be a subclass of {self._base.__name__}.")
            self._parts[name] = part, file
            return part

        return add

    def names(self) -> list[str]:
        # A model or a recipe only ever names a part. Which files run is the user's choice alone.
        for file in own_files():
            if file not in _loaded_files:
                _run(file)
        return list(self._parts)

    def __getitem__(self, name: str) -> Entry:
        if name not in self._parts and name not in self.names():
            raise RayganError(
                f"There is no {self._kind} {name!r}. Choose from {', '.join(sorted(self._parts))}, "
                f"or set {PARTS_VARIABLE} to the file that defines it."
            )
        return self._parts[name][0]


def own_files() -> list[str]:
    """Those that the variable names, and those that were imported."""
    names = filter(None, os.environ.get(PARTS_VARIABLE, "").split(os.pathsep))
    return list(dict.fromkeys([*(str(Path(name).expanduser().absolute()) for name in names), *_loaded_files]))


def parts_environment() -> dict[str, str]:
    """What makes a worker load the same parts."""
    if not all(_loaded_files.values()):
        raise RayganError(
            "Workers cannot load parts that the main script or a notebook registers. "
            "Move them to a file of their own, and import that."
        )
    return {PARTS_VARIABLE: os.pathsep.join(own_files())}


@contextlib.contextmanager
def blaming_own_parts(doing: str, *, always: bool = False) -> Iterator[None]:
    """Turns an error in a user's file into a message that names the line. With `always`, any error."""
    try:
        yield
    except RayganError:
        raise
    except Exception as error:
        frames = [frame for frame in inspect.trace(0) if frame.filename in own_files()]
        if not (frames or always):
            raise
        place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise RayganError(f"{doing} failed{place}: {type(error).__name__}: {error}") from error


def _run(file: str) -> None:
    if not Path(file).is_file():
        raise RayganError(f"{PARTS_VARIABLE} names {file}, which is not a file.")
    sys.path.append(str(Path(file).parent))  # It may import the files beside it.
    _loaded_files[file] = True
    with blaming_own_parts("Loading your parts", always=True):
        runpy.run_path(file)
