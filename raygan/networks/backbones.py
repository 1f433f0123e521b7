"""The networks that read images: frozen Inception-v3 and VGG-16, or a small one in place of both."""

from collections import OrderedDict
from collections.abc import Mapping

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

Weights = Mapping[str, Tensor]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Inception(nn.Module):
    """ImageNet Inception-v3 without its classifier.

    Its batch norms are folded into the convs, which is faster and leaves no training mode to get wrong.
    """

    region_channels = 768
    vector_channels = 2048
    _NORM_EPSILON = 1e-3

    def __init__(self) -> None:
        super().__init__()
        # timm takes seconds to import, and tiny models never need it.
        from timm.layers.conv_bn_act import ConvNormAct
        from timm.models.inception_v3 import InceptionV3

        network = InceptionV3(num_classes=0)
        for block in [module for module in network.modules() if isinstance(module, ConvNormAct)]:
            block.conv.bias = nn.Parameter(torch.zeros(block.conv.out_channels))
            nn.init.kaiming_normal_(block.conv.weight)
            block.bn = nn.ReLU(inplace=True)
        layers = list(network.named_children())
        names = [name for name, _ in layers]
        middle, end = names.index("Mixed_6e") + 1, names.index("Mixed_7c") + 1
        self.lower = nn.Sequential(OrderedDict(layers[:middle]))
        self.upper = nn.Sequential(OrderedDict(layers[middle:end]))
        self.requires_grad_(False)

    def load_pretrained(self, weights: Weights) -> None:
        for name, conv in self.named_modules():
            if isinstance(conv, nn.Conv2d):
                block = name.partition(".")[2].removesuffix(".conv")
                mean, variance, scale, shift = (
                    weights[f"{block}.bn.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
                )
                kernel = weights[f"{block}.conv.weight"]
                weight, bias = fuse_conv_bn_weights(
                    kernel, None, mean, variance, self._NORM_EPSILON, scale, shift
                )
                conv.load_state_dict({"weight": weight, "bias": bias})

    def regions(self, images: Tensor) -> Tensor:
        return self.lower(F.interpolate(images, (299, 299), mode="bilinear", align_corners=True))

    def vector(self, regions: Tensor) -> Tensor:
        return self.upper(regions).mean((2, 3))


class VggDetails(nn.Module):
    """ImageNet VGG-16 up to relu2_2, at half the image's size."""

    channels = 128
    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_conv_relu(3, 64),
            *_conv_relu(64, 64),
            nn.MaxPool2d(2),
            *_conv_relu(64, 128),
            *_conv_relu(128, 128),
        )
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION)[:, None, None])
        self.requires_grad_(False)

    def load_pretrained(self, weights: Weights) -> None:
        self.features.load_state_dict({key: weights[f"features.{key}"] for key in self.features.state_dict()})

    def forward(self, images: Tensor) -> Tensor:
        return self.features(((images + 1) / 2 - self.mean) / self.deviation)


class SmallBackbone(nn.Module):
    """Trained in the matching phase. Its regions stand in for Inception's, its first layer for VGG."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.detail_channels, self.region_channels, self.vector_channels = width, 4 * width, 8 * width
        self.details = _halving(3, width)
        self.lower = nn.Sequential(_halving(width, 2 * width), _halving(2 * width, 4 * width))
        self.upper = _halving(4 * width, 8 * width)

    def regions(self, images: Tensor) -> Tensor:
        return self.lower(self.details(images))

    def vector(self, regions: Tensor) -> Tensor:
        return self.upper(regions).mean((2, 3))


def _conv_relu(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 4, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True))
