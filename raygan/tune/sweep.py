"""The sweep file: which settings to vary, over what, and how."""

import contextlib
import itertools
import math
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator
from upath import UPath

from raygan import recipes
from raygan.errors import RayganError
from raygan.files import locate
from raygan.recipes.declared import names_read_until
from raygan.recipes.layers import find, parse_section, read_section
from raygan.settings import Section, Settings, Size, flatten

BUILT_IN = Path(__file__).with_name("sweeps")
MAX_TRIALS, USUAL_TRIALS = 1000, 16
# These would change how trials are scored, or would not affect what is learned.
_UNSWEEPABLE = (
    *("validation.", "data.validation_share", "data.hold_out", "data.resize_before_crop"),
    *("logging.", "runtime.", "max_steps", "last_phase", "protocol", "pretrained."),
)

Values = dict[str, Any]  # By the names in `search`.


class Dimension(Section):
    range: tuple[float, float] | None = None
    values: Annotated[list[Any], Field(min_length=1)] | None = None
    log: bool = False
    relative: bool = False  # The numbers are multiples of the recipe's value, and so suit both sizes.
    also_sets: list[str] = []

    @model_validator(mode="before")
    @classmethod
    def _no_bare_list(cls, given: Any) -> Any:
        if isinstance(given, list):
            raise ValueError(f"write {{values: {given}}}, or {{range: [LOW, HIGH]}}")
        return given

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if (self.range is None) == (self.values is None):
            raise ValueError("give either range or values")
        if self.range and not self.range[0] < self.range[1]:
            raise ValueError("a range goes from low to high")
        if self.log and (self.range is None or self.range[0] <= 0):
            raise ValueError("log needs a range above 0")
        if self.relative and not all(type(value) in (int, float) for value in self.listed):
            raise ValueError("relative needs numbers")
        return self

    @property
    def listed(self) -> list[Any]:
        """The values, or the range's ends."""
        return list(self.range or self.values or ())


class Sweep(Section):
    recipe: str
    search: Annotated[dict[str, Dimension], Field(min_length=1)]
    method: Literal["optuna", "grid"] = "optuna"
    trials: Annotated[int, Field(ge=1, le=MAX_TRIALS)] | None = None
    early_stopping: bool | None = None  # By default, under Optuna alone.
    workers: PositiveInt = 1
    cpus_per_worker: PositiveInt = 1
    gpus_per_worker: Annotated[float, Field(gt=0, le=1)] = 1
    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _is_possible(self) -> Self:
        if self.method == "grid" and any(dimension.range for dimension in self.search.values()):
            raise ValueError("a grid needs values, not a range, for each setting")
        points = math.prod(len(each.listed) for each in self.search.values())
        if self.method == "grid" and points > MAX_TRIALS:
            raise ValueError(f"the grid has over {MAX_TRIALS:,} points")
        if self.workers > 1 and self.gpus_per_worker < 1:
            raise ValueError(
                "one trial's workers cannot share a GPU, so with several, gpus_per_worker must be 1"
            )
        return self

    @classmethod
    def read(cls, source: str | Mapping[str, Any], flags: Mapping[str, Any] | None = None) -> "Sweep":
        """From a name, a file or a file's content. `flags` win over it, where they are not None."""
        given = {name: value for name, value in (flags or {}).items() if value is not None}
        if isinstance(source, str):
            path = _find(source)
            sweep = read_section(path, cls, "a sweep", given)
        else:
            path, sweep = None, parse_section({**source, **given}, cls, "the sweep")
        recipe = sweep.recipe
        if recipe not in recipes.names():
            recipe = str(find(recipe, None if "recipe" in given else path))
        return sweep.model_copy(update={"recipe": recipe, "settings": flatten(sweep.settings)})

    @property
    def stops_early(self) -> bool:
        return self.method == "optuna" if self.early_stopping is None else self.early_stopping


def _find(sweep: str) -> UPath:
    """A file of the user's, or else a built-in sweep: by its name, or by its path in a clone."""
    if locate(sweep).is_file():
        return locate(sweep)
    built_in = sorted(BUILT_IN.glob("*.yaml"))
    for file in built_in:
        if sweep in (file.stem, f"tuning/{file.name}"):
            return UPath(file)
    names = ", ".join(file.stem for file in built_in)
    raise RayganError(f"There is no sweep or file {sweep!r}. The sweeps are {names}.")


class SearchSpace:
    """A sweep at one size, with every value that it lists checked against the recipe."""

    def __init__(self, sweep: Sweep, size: Size, *, strict: bool = True, generator: str = "") -> None:
        """`generator` is the kind that the trials so far have."""
        names = [name for first, each in sweep.search.items() for name in (first, *each.also_sets)]
        self.sweep, self.size, self.design = sweep, size, recipes.design_for(sweep.recipe, generator, names)
        for name in (name for name in names if name.startswith(_UNSWEEPABLE)):
            raise RayganError(
                f"{name} cannot be swept: trials must be scored alike, and it is not a choice of model."
            )
        self.base = self.resolve({})
        own = flatten(self.base.model_dump(mode="json"))
        self.baseline: Values = {name: own.get(name, 0.0) for name in sweep.search}
        self.dimensions = {name: self._absolute(name, each) for name, each in sweep.search.items()}
        points = [{name: value} for name, each in self.dimensions.items() for value in each.listed]
        self._examples = [self.resolve(values) for values in points]
        with contextlib.suppress(RayganError):  # One swept setting may switch on the part that reads another.
            together = {name: each.listed[-1] for name, each in self.dimensions.items()}
            self._examples.append(self.resolve(together))
            points.append(together)
        if strict:
            recipes.refuse_unread([(sweep.recipe, self.overrides(values)) for values in points], size)
        for name in names:
            is_of_a_phase = name.partition(".")[0] in self.base.phases
            if is_of_a_phase and not self.acts_until(self.base.active_phases[-1], [name]):
                raise RayganError(
                    f"{name} would change nothing, since this recipe does not train that phase."
                )

    def acts_until(self, phase: str, names: Collection[str]) -> bool:
        """Whether one of these settings acts in this phase or before it."""
        return any(not names_read_until(settings, phase).isdisjoint(names) for settings in self._examples)

    def resolve(self, values: Values) -> Settings:
        return recipes.resolve(self.sweep.recipe, self.size, self.overrides(values), strict=False)

    def overrides(self, values: Values) -> dict[str, Any]:
        return self.design | self.sweep.settings | self.tied(values)

    def tied(self, values: Values) -> dict[str, Any]:
        search = self.sweep.search
        return {name: value for first, value in values.items() for name in (first, *search[first].also_sets)}

    @property
    def grid(self) -> list[Values] | None:
        """Every point but the recipe's own. None if there is a range."""
        if any(dimension.range for dimension in self.dimensions.values()):
            return None
        points = itertools.product(*(dimension.listed for dimension in self.dimensions.values()))
        limited = itertools.islice(points, MAX_TRIALS + 1)
        named = (dict(zip(self.dimensions, point, strict=True)) for point in limited)
        return [values for values in named if values != self.baseline]

    @property
    def trials(self) -> int:
        """The recipe's own values count as one."""
        grid = self.grid
        asked = self.sweep.trials or (MAX_TRIALS if self.sweep.method == "grid" else USUAL_TRIALS)
        return asked if grid is None else min(asked, 1 + len(grid))

    def is_whole(self, name: str) -> bool:
        return type(self.baseline[name]) is int

    def _absolute(self, name: str, dimension: Dimension) -> Dimension:
        if not dimension.relative:
            return dimension
        own = self.baseline[name]
        if type(own) not in (int, float) or not own:
            raise RayganError(
                f"{name} is {own} in this recipe, so multiples of it search nothing. Leave out relative."
            )
        scaled = [self.rounded(name, own * factor) for factor in dimension.listed]
        field = {"range": tuple(scaled)} if dimension.range else {"values": scaled}
        return dimension.model_copy(update=field)

    def rounded(self, name: str, value: float) -> float:
        return round(value) if self.is_whole(name) else rounded(value)


def rounded(value: float) -> float:
    """To three digits, as tables show it, so that a trial can be repeated from a table."""
    return float(f"{value:.3g}")
