"""Finding a photo's layout without labels, from the principal components of DINOv2's patch features."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.data.layouts import PARTS, SIDE
from raygan.data.pixels import to_images
from raygan.networks.backbones import Normalising, Weights

IMAGE_SIZE, FEATURES = 224, 384
MASK_STEEPNESS = 8  # The logit's rise from the background's mean to the subject's.
BACKGROUND_BLUR = 1.5  # In cells.
_THRESHOLD_ITERATIONS = 10
_TINY = 1e-6


class DinoPatches(Normalising):
    """DINOv2-small's features of each patch, as [batch, patches, features]. Its weights set its depth."""

    setting = "dino"
    network: Any

    def load_pretrained(self, weights: Weights) -> None:
        import transformers  # It takes seconds to import.

        config = transformers.Dinov2Config(
            hidden_size=FEATURES,
            num_attention_heads=6,
            num_hidden_layers=sum(name.endswith(".norm1.weight") for name in weights),
            image_size=518,
        )
        transformers.logging.disable_progress_bar()
        model: Any = transformers.Dinov2Model
        self.network, found = model.from_pretrained(
            None, config=config, state_dict=dict(weights), output_loading_info=True
        )
        if found["missing_keys"] or not config.num_hidden_layers:
            raise ValueError("it is not DINOv2-small")
        self.requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalised(images)).last_hidden_state[:, 1:].float()


class LayoutFinder(nn.Module):
    """An affine map from a patch's features to the subject's logit and to the parts."""

    weight: Tensor
    bias: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("weight", torch.zeros(1 + PARTS, FEATURES))
        self.register_buffer("bias", torch.zeros(1 + PARTS))

    def forward(self, images: Tensor, patches: Tensor) -> Tensor:
        found = self.maps(patches)
        mask = found[:, :1].sigmoid()
        return torch.cat([2 * mask - 1, 2 * _background(images, mask), found[:, 1:] * mask], dim=1)

    def maps(self, patches: Tensor) -> Tensor:
        """The subject's logit and the parts, as [batch, channels, side, side]."""
        return F.linear(patches, self.weight, self.bias).mT.unflatten(2, (math.isqrt(patches.shape[1]), -1))

    def fit(self, patches: Tensor) -> None:
        """Each photo's mean is removed first, so that the components tell parts apart, and not species."""
        subject = _principal_axes((patches - patches.mean(1, keepdim=True)).flatten(0, 1))[1][0]
        scores = (patches @ subject).unflatten(1, (SIDE, SIDE))
        middle = slice(SIDE // 4, -SIDE // 4)
        if scores[:, middle, middle].mean() < scores.mean():  # The subject is the side that is more central.
            subject, scores = -subject, -scores
        threshold, gap = _two_means(scores)

        inside = (scores >= threshold).flatten(1)
        means = (patches * inside[..., None]).sum(1) / inside.sum(1, keepdim=True).clamp(min=1)
        variances, axes = _principal_axes((patches - means[:, None])[inside])
        parts = axes[:PARTS] / (variances[:4].mean() + _TINY).sqrt()
        if self.weight.any():  # In fine-tuning, each channel stays as near as it can to its old meaning.
            left, _, right = torch.linalg.svd(self.weight[1:] @ parts.T)
            parts = left @ right @ parts

        steepness = MASK_STEEPNESS / (gap + _TINY)
        self.weight.copy_(torch.cat([steepness * subject[None], parts]))
        self.bias.copy_(-torch.cat([steepness * threshold[None], parts @ patches[inside].mean(0)]))


class SubjectFinder(nn.Module):
    """From [batch, height, width, 3] bytes to the finder's maps."""

    def __init__(self, dino: DinoPatches, finder: LayoutFinder) -> None:
        super().__init__()
        self.dino, self.finder = dino, finder

    def forward(self, photos: Tensor) -> Tensor:
        return self.finder.maps(self.dino(to_images(photos)))


def _principal_axes(rows: Tensor) -> tuple[Tensor, Tensor]:
    """The variances, largest first, and an axis in each row."""
    variances, axes = torch.linalg.eigh(rows.T @ rows / len(rows))
    axes = torch.where(axes.pow(3).sum(0) < 0, -axes, axes)  # Libraries differ in the sign that they give.
    return variances.flip(0), axes.T.flip(0)


def _two_means(scores: Tensor) -> tuple[Tensor, Tensor]:
    """k-means with two clusters: the threshold between them, and the distance of their means."""
    low = high = scores.mean()
    for _ in range(_THRESHOLD_ITERATIONS):
        threshold = (low + high) / 2
        low, high = scores[scores <= threshold].mean(), scores[scores >= threshold].mean()
    return threshold, high - low


def _background(images: Tensor, mask: Tensor) -> Tensor:
    """Blurred, and filled in behind the subject, whose colours must come from the caption."""
    weights = (1 - 2 * F.max_pool2d(mask, 3, 1, 1)).relu()  # Exactly 0, or the generator would amplify it.
    cells = torch.arange(SIDE, device=mask.device)
    blur = (-((cells[:, None] - cells) / BACKGROUND_BLUR).square() / 2).exp() + 0.01
    return blur @ (F.adaptive_avg_pool2d(images, SIDE) * weights) @ blur / (blur @ weights @ blur + _TINY)
