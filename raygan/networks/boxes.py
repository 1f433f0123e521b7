"""Moving feature maps into and out of boxes. A box is left, top, width and height, from 0 to 1."""

import torch
import torch.nn.functional as F
from torch import Tensor


def crop_to_boxes(features: Tensor, boxes: Tensor) -> Tensor:
    """What lies in each box, stretched over the whole map."""
    return _resample(features, boxes[:, 2:], _centres(boxes))


def place_in_boxes(features: Tensor, boxes: Tensor) -> Tensor:
    """Each whole map, shrunk into its box, with zeros around it."""
    return _resample(features, 1 / boxes[:, 2:], -_centres(boxes) / boxes[:, 2:])


def tile_in_boxes(vectors: Tensor, boxes: Tensor, size: int) -> Tensor:
    """Each vector at every pixel of its box, and zeros elsewhere."""
    mask = place_in_boxes(boxes.new_ones(boxes.shape[0], 1, size, size), boxes)
    return (mask[:, 0, :, :, None] * vectors[:, None, None]).permute(0, 3, 1, 2)


def _centres(boxes: Tensor) -> Tensor:
    """From -1 to 1, as `grid_sample` counts."""
    return 2 * boxes[:, :2] + boxes[:, 2:] - 1


def _resample(features: Tensor, scales: Tensor, shifts: Tensor) -> Tensor:
    size = features.shape[-1]
    steps = (2 * torch.arange(size, device=features.device, dtype=scales.dtype) + 1) / size - 1
    points = torch.stack(torch.meshgrid(steps, steps, indexing="xy"), dim=2)
    grid = points * scales[:, None, None] + shifts[:, None, None]
    sampled = F.grid_sample(features.to(grid.dtype), grid, align_corners=False)
    return sampled.contiguous(memory_format=torch.channels_last)
