"""The Ray Serve application: `serve run raygan.serve:app model=runs/demo`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from raygan.errors import RayganError

if TYPE_CHECKING:
    from ray.serve import Application


def app(arguments: Mapping[str, Any]) -> "Application":
    # Imported here so that the ingress, which imports this package, never loads torch.
    import click

    from raygan.serve.building import build

    try:
        return build(arguments)
    except RayganError as error:
        if click.get_current_context(silent=True):  # Under `serve run`, which would print a traceback.
            raise click.ClickException(str(error)) from error
        raise
