"""An ablation: some rows, each a recipe with a few settings changed."""

from collections import Counter
from typing import Annotated, Any, cast

import yaml
from pydantic import Field, field_validator
from upath import UPath

from raygan.errors import RayganError
from raygan.files import locate
from raygan.recipes.layers import BUILT_IN, find, read_section
from raygan.settings import Section


class Row(Section):
    recipe: str
    settings: dict[str, Any] = Field(default_factory=dict)


class Ablation(Section):
    title: str
    rows: Annotated[dict[str, Row], Field(min_length=1)]

    @field_validator("rows", mode="before")
    @classmethod
    def _labels_are_text(cls, rows: object) -> object:
        for label in rows if isinstance(rows, dict) else ():
            if not isinstance(label, str):
                raise ValueError(f"YAML reads a label as {label}, not as text. Put it in quotes")
        return rows


def read_ablation(name: str) -> Ablation:
    """A paper's, by name, or a file of the user's."""
    built_in = {path.stem: UPath(path) for path in sorted((BUILT_IN / "ablations").glob("*.yaml"))}
    path = built_in.get(name) or locate(name)
    if not path.is_file():
        raise RayganError(f"There is no ablation or file {name!r}. The ablations are {', '.join(built_in)}.")
    ablation = read_section(path, Ablation, "an ablation")
    _refuse_repeated_labels(path)
    rows = {
        label: Row(recipe=str(find(row.recipe, path)), settings=row.settings)
        for label, row in ablation.rows.items()
    }
    return Ablation(title=ablation.title, rows=rows)


def _refuse_repeated_labels(path: UPath) -> None:
    """YAML would keep the last of them, and lose a row."""
    document = cast(yaml.MappingNode, yaml.compose(path.read_bytes(), yaml.SafeLoader))
    labels = Counter(
        label.value for key, rows in document.value if key.value == "rows" for label, _ in rows.value
    )
    for label in (label for label, count in labels.items() if count > 1):
        raise RayganError(f"In {path}, two rows are labelled {label!r}. Give each its own label.")
