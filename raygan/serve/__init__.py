"""The Ray Serve application: `serve run raygan.serve:app model=runs/demo`."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ray.serve import Application


def app(arguments: Mapping[str, Any]) -> "Application":
    # Imported here so that the ingress, which imports this package, never loads torch.
    from raygan.serve.building import build

    return build(arguments)
