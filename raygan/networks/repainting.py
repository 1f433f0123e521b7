"""Giving a region another colour, while its shading and texture stay. Colours are in Oklab."""

import torch
import torch.nn.functional as F
from torch import Tensor

from raygan.networks.matting import blurred, ramp, resized

_BLACK_LEVEL = 0.12  # Added to lightness before any ratio, or a black bird's noise would be amplified.
# As log ratios of lightness. A dark or pied subject has more of each than a colour could show.
_MOST_SHADING, _MOST_CONTRAST, _MOST_HIGHLIGHT = 0.22, 0.14, 0.25
_KEPT_HUES, _KEPT_LIGHTNESS = 0.25, 0.1
_DARK_SPOT = 0.22  # A pixel that is darker than its neighbours by this log ratio, such as an eye, stays dark.
_HIGHLIGHT = 0.85  # Lightness is compressed above this, and never clips.
_LEAST_CHROMA = 0.03  # Of a colour that is not a grey.


def repainted(
    colours: Tensor, region: Tensor, inside: Tensor, darker: Tensor, lighter: Tensor, usual: Tensor
) -> Tensor:
    """All but `colours` may be smaller maps. `inside` is the whole subject's matte.

    `usual` is how much lighter each part is in real photos.
    """
    side, small, weights = (
        colours.shape[-1],
        resized(colours, region.shape[-1]),
        region * blurred(region, 0.015) ** 6 + 1e-5,
    )
    near, far = (_log(blurred(small[:, :1], deviation, weights)) for deviation in (0.025, 0.3))
    target = darker.lerp(lighter, (20 * (near - far)).sigmoid())

    exposure = (small[:, :1].pow(8).mean((2, 3), keepdim=True) ** (1 / 8) / 0.6).clamp(0.7, 1.0).sqrt()
    wanted = target[:, :1] * (exposure + 0.7 * (usual - blurred(usual, 1, weights))).clamp(min=0.5)
    shade = _log(wanted).lerp(far, _KEPT_LIGHTNESS) + _limited(0.4 * (near - far), _MOST_SHADING)
    # A dark subject shows little shading, and a gloss that would look like metal in a lighter colour.
    brightening = ramp(_log(wanted) - far, 0.2, 0.8)
    shade = shade + brightening * _lit_from_above(inside)
    maps = torch.cat([near, shade, wanted, target[:, 1:], blurred(small[:, 1:], 0.04, weights)], dim=1)
    near_large, shade, wanted, chroma, old_chroma = resized(maps, side).split([1, 1, 1, 2, 2], dim=1)

    contrast = blurred((_log(small[:, :1]) - near).square(), 0.08, weights).sqrt()
    gain = resized((_MOST_CONTRAST * (1 - 0.3 * brightening) / (contrast + 1e-4)).clamp(max=1), side)
    # A pixel at the rim is partly background, and its lightness is no highlight.
    interior = resized(ramp(blurred(region, 0.012), 0.7, 0.95) * (1 - 0.45 * brightening), side)
    detail = gain * (_log(colours[:, :1]) - near_large)
    detail = torch.where(
        detail > 0, interior * _limited(detail, _MOST_HIGHLIGHT), detail - 1.5 * (-detail - _DARK_SPOT).relu()
    )
    lightness = ((shade + detail).exp() - _BLACK_LEVEL).relu()
    lightness = lightness.clamp(max=_HIGHLIGHT) + _limited((lightness - _HIGHLIGHT).relu(), 0.99 - _HIGHLIGHT)
    # Shadows and highlights have less colour.
    saturation = (lightness / (wanted + 1e-4)).minimum(((1 - lightness) / (1.001 - wanted).abs()).sqrt())
    return torch.cat([lightness, saturation * chroma + _KEPT_HUES * (colours[:, 1:] - old_chroma)], dim=1)


def resemblance(named: Tensor, pixels: Tensor) -> Tensor:
    """[batch, words, pixels]: 1 where people might call a pixel by a word's colour, and 0 elsewhere."""
    chroma, own = named[..., 1:].norm(dim=2, keepdim=True), pixels[:, 1:].norm(dim=1, keepdim=True)
    along = named[..., 1:] @ pixels[:, 1:] / (chroma + 1e-6)
    lighter = pixels[:, :1] - named[..., :1]
    has_hue = (along > 0.92 * own) & (along > 0.25 * chroma) & (along < 1.7 * chroma) & (lighter.abs() < 0.27)
    is_grey = (own < 1.1 * _LEAST_CHROMA) & ((lighter + 0.03 * named[..., :1]).abs() < 0.18)
    return torch.where(chroma > _LEAST_CHROMA, has_hue.float(), is_grey.float())


def _lit_from_above(inside: Tensor) -> Tensor:
    """The shading of a rounded body with this outline, as a log ratio of lightness."""
    height = blurred(inside, 0.06)
    slope = F.pad(height[:, :, 2:] - height[:, :, :-2], (0, 0, 1, 1)) * height.shape[2] / 2
    return 0.022 * slope + 0.15 * (height - 0.8)


def _limited(values: Tensor, most: float) -> Tensor:
    return most * (values / most).tanh()


def _log(lightness: Tensor) -> Tensor:
    return (lightness.relu() + _BLACK_LEVEL).log()
