import json
from typing import Annotated

import typer

from raygan.cli.options import AsJson, Overrides, Size, recipe_names


def recipes(
    recipe: Annotated[
        str | None, typer.Argument(help="A recipe's name, or a recipe file.", autocompletion=recipe_names)
    ] = None,
    overrides: Overrides = None,
    size: Size = "paper",
    as_json: AsJson = False,
) -> None:
    """List the recipes, or print one's settings."""
    import yaml

    from raygan.recipes import describe, names, parse_overrides, resolve

    if recipe is not None:
        settings = resolve(recipe, size, parse_overrides(overrides or ())).model_dump(mode="json")
        if as_json:
            print(json.dumps(settings))
        else:  # In the form of a recipe file.
            print(f"# {settings.pop('recipe')} at {settings.pop('size')} size")
            print(yaml.safe_dump(settings, sort_keys=False), end="")
    elif as_json:
        print(json.dumps([{"name": name, "description": describe(name)} for name in names()]))
    else:
        for name in names():
            print(f"{name:<16} {describe(name)}")
