"""GANs that draw a picture from a caption and edit a photo by one."""

from os import PathLike
from typing import TYPE_CHECKING

from raygan.errors import RayganError, UnknownWordWarning

if TYPE_CHECKING:
    from raygan.inference.model import Model

__all__ = ["RayganError", "UnknownWordWarning", "load"]


def load(path: str | PathLike[str], device: str | None = None) -> "Model":
    """Open a run folder or a model folder, on `device` or else on a GPU if there is one."""
    # Imported here so that `import raygan`, and with it `raygan --help`, does not wait for torch.
    from raygan.inference.model import Model

    return Model.load(path, device)
