"""Sharpening a coarse map of a photo along the photo's own edges. Maps are square, and colours in Oklab."""

import torch
import torch.nn.functional as F
from torch import Tensor

WORKING_SIZE = 128
_VOTER_SPACING, _VOTING_ROUNDS, _SMOOTHING_ROUNDS = 4, 4, 2
_COLOUR_REACH, _PLACE_REACH = 0.05, 0.15  # Deviations of the kernel by which a pixel weighs the votes.
_VOTE_WEIGHT, _PRIOR_WEIGHT, _NEIGHBOUR_WEIGHT = 1.3, 0.8, 4
_RIM_LOGIT = 1.6
_EDGE_LOGIT = 1.5  # DINOv2's patches spread the subject onto a plain background, so its edge is above 0.


def resized(maps: Tensor, side: int) -> Tensor:
    if maps.shape[-1] % side == 0:
        return F.adaptive_avg_pool2d(maps, side)
    return F.interpolate(maps, side, mode="bilinear")


def ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)


def blurred(maps: Tensor, deviation: float, weights: Tensor | None = None) -> Tensor:
    """A Gaussian blur, whose deviation is a fraction of the side."""
    if weights is not None:
        return blurred(maps * weights, deviation) / blurred(weights, deviation)
    places = torch.arange(maps.shape[-1], device=maps.device) / (deviation * maps.shape[-1])
    kernel = (-(places[:, None] - places).square() / 2).exp()
    kernel = kernel * (kernel > 1e-6)  # Denormal numbers are slow.
    kernel = kernel / kernel.sum(1, keepdim=True)
    return kernel @ maps @ kernel.T


class GuidedFilter:
    """He and others (2010): in each window, a map becomes an affine function of the colours."""

    def __init__(self, colours: Tensor, deviation: float, damping: float) -> None:
        self._guide, self._deviation = _contrasted(colours), deviation
        self._mean = blurred(self._guide, deviation)
        covariance = self._covariance(self._guide, self._mean)
        rows = (covariance + damping * torch.eye(3, device=colours.device)[..., None, None]).unbind(1)
        # By cofactors, since ONNX has no matrix inverse.
        cofactors = torch.stack([torch.cross(rows[row - 2], rows[row - 1], dim=1) for row in range(3)], dim=1)
        self._inverse = cofactors / (cofactors[:, 0] * rows[0]).sum(1)[:, None, None]

    def __call__(self, maps: Tensor, larger_colours: Tensor | None = None) -> Tensor:
        """With the same colours at a larger size, the result has that size."""
        guide = self._guide if larger_colours is None else _contrasted(larger_colours)
        mean = blurred(maps, self._deviation)
        slopes = (self._inverse[:, :, :, None] * self._covariance(maps, mean)[:, None]).sum(2)
        offsets = mean - (slopes * self._mean[:, :, None]).sum(1)
        terms = blurred(torch.cat([slopes.flatten(1, 2), offsets], dim=1), self._deviation)
        terms = resized(terms, guide.shape[-1]).unflatten(1, (4, -1))
        return (terms[:, :3] * guide[:, :, None]).sum(1) + terms[:, 3]

    def _covariance(self, maps: Tensor, mean: Tensor) -> Tensor:
        products = blurred(self._guide[:, :, None] * maps[:, None], self._deviation)
        return products - self._mean[:, :, None] * mean[:, None]


def matte(colours: Tensor, logits: Tensor, working_size: int = WORKING_SIZE) -> Tensor:
    """How much of each pixel is the subject, given the logits of DINOv2's patches. It is 0 far from it.

    As in GrabCut, a pixel joins the side that nearby pixels of its colour are on.
    """
    small = resized(colours, min(working_size, colours.shape[-1]))
    # A mean would be a colour of neither side.
    voters = F.interpolate(small, working_size // _VOTER_SPACING, mode="nearest")

    logits = resized(logits, small.shape[-1])
    # Near the rim, the patches are never so sure that the colours cannot overrule them.
    depth = ramp(blurred((logits - _EDGE_LOGIT).sigmoid(), 0.05), 0.8, 1)
    priors = (_PRIOR_WEIGHT * (logits - _EDGE_LOGIT)).minimum(_RIM_LOGIT + 3 * depth)

    def evidence(pixels: Tensor, votes: Tensor) -> Tensor:
        return resized(priors, pixels.shape[-1]) + _VOTE_WEIGHT * _log_odds(pixels, voters, votes)

    votes = resized(priors, voters.shape[-1]).sigmoid()
    for _ in range(_VOTING_ROUNDS):
        votes = evidence(voters, votes).sigmoid()
    own, smoothed = evidence(small, votes), GuidedFilter(small, 0.02, 1e-3)
    inside = own.sigmoid()
    for _ in range(_SMOOTHING_ROUNDS):
        inside = (own + _NEIGHBOUR_WEIGHT * (2 * smoothed(inside).clamp(0, 1) - 1)).sigmoid()
    return ramp(GuidedFilter(small, 0.008, 3e-4)(inside, colours), 0.2, 0.8)


def _log_odds(pixels: Tensor, voters: Tensor, votes: Tensor) -> Tensor:
    """Of the votes, summed under a Gaussian kernel. Attention sums them without storing every pair."""
    queries, keys = (_kernel_features(each) for each in (pixels, voters))
    queries = torch.cat([queries, torch.ones_like(queries[..., :1]), _half_square(queries)], dim=2)
    keys = torch.cat([keys, _half_square(keys), torch.ones_like(keys[..., :1])], dim=2)
    # A last key, of zeros, gives every pixel half a vote for each side.
    sides = F.pad(torch.cat([votes, 1 - votes], dim=1).flatten(2).mT, (0, 0, 0, 1), value=0.5)
    keys, sides = F.pad(keys, (0, 0, 0, 1)), F.pad(sides, (0, keys.shape[2] - 2))
    sums = F.scaled_dot_product_attention(queries[:, None], keys[:, None], sides[:, None], scale=1)
    return (sums[..., 0] / sums[..., 1]).log().unflatten(2, pixels.shape[2:])


def _kernel_features(colours: Tensor) -> Tensor:
    side = colours.shape[-1]
    places = ((torch.arange(side, device=colours.device) + 0.5) / side - 0.5) / _PLACE_REACH
    across = places.expand_as(colours[:, :1])
    return torch.cat([_contrasted(colours) / _COLOUR_REACH, across, across.mT], dim=1).flatten(2).mT


def _half_square(features: Tensor) -> Tensor:
    return -features.square().sum(2, keepdim=True) / 2


def _contrasted(colours: Tensor) -> Tensor:
    """A change of hue marks an edge more surely than one of lightness does."""
    return torch.cat([colours[:, :1] - 0.5, 2 * colours[:, 1:]], dim=1)
