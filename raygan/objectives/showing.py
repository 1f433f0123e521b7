"""What the discriminators are shown of real photos and of fakes. Gradients pass through all of it."""

import torch
import torch.nn.functional as F
from torch import Tensor

from raygan.precision import full_precision

# As a share of the mean variance, so that a channel that is nearly always off is not blown up.
VARIANCE_FLOOR = 0.1


def moved(images: Tensor, shifts: Tensor, zooms: Tensor | None = None) -> Tensor:
    """Shifted by [batch, 2] shares of the side, with mirrored margins. No colour changes.

    Without `zooms`, each moves by whole pixels, so that nothing is blurred.
    """
    scales = torch.ones_like(shifts) if zooms is None else 1 / zooms.expand_as(shifts)
    transforms = torch.cat([scales.diag_embed(), 2 * shifts[..., None]], dim=2)
    with full_precision(images):
        grid = F.affine_grid(transforms, list(images.shape), align_corners=False)
        mode = "nearest" if zooms is None else "bilinear"
        sampled = F.grid_sample(images.float(), grid, mode, "reflection", align_corners=False)
    return sampled.contiguous(memory_format=torch.channels_last)


def standardised(reals: list[Tensor], *others: list[Tensor]) -> list[list[Tensor]]:
    """Each pyramid, in units that give the real one's channels a mean of 0 and a variance near 1."""
    units = []
    for features in reals:
        mean = features.float().mean((0, 2, 3), keepdim=True)
        variance = (features - mean).square().mean((0, 2, 3), keepdim=True)
        scale = (variance + VARIANCE_FLOOR * variance.mean() + 1e-8).rsqrt()
        units.append((scale, -mean * scale))
    return [
        [shift.addcmul(features, scale) for features, (scale, shift) in zip(pyramid, units, strict=True)]
        for pyramid in (reals, *others)
    ]
