"""The networks that read images: frozen Inception-v3, VGG-16 and ResNet-18, and a small one that learns."""

from collections import OrderedDict
from collections.abc import Mapping
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_weights

from raygan.networks.winograd import Conv3x3

Weights = Mapping[str, Tensor]
IMAGENET_MEAN, IMAGENET_DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


class Pretrained(nn.Module):
    """A frozen network whose weights come from the place that `pretrained.SETTING` names."""

    setting: ClassVar[str]
    filename: ClassVar[str] = "model.safetensors"  # In a Hugging Face repository.

    def load_pretrained(self, weights: Weights) -> None:
        raise NotImplementedError


class Inception(Pretrained):
    """ImageNet Inception-v3 without its classifier.

    Its batch norms are folded into the convs, which is faster and leaves no training mode to get wrong.
    """

    setting = "inception"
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
        layers = [
            (name, _AveragingBlock(layer) if hasattr(layer, "branch_pool") else layer)
            for name, layer in network.named_children()
        ]
        names = [name for name, _ in layers]
        middle, end = names.index("Mixed_6e") + 1, names.index("Mixed_7c") + 1
        self.lower = nn.Sequential(OrderedDict(layers[:middle]))
        self.upper = nn.Sequential(OrderedDict(layers[middle:end]))
        self.requires_grad_(False)

    def load_pretrained(self, weights: Weights) -> None:
        for name, conv in self.named_modules():
            if isinstance(conv, nn.Conv2d):
                block = name.partition(".")[2].removesuffix(".conv")
                _load_folded(conv, weights, f"{block}.conv", f"{block}.bn", self._NORM_EPSILON)

    def regions(self, images: Tensor) -> Tensor:
        return self.lower(F.interpolate(images, (299, 299), mode="bilinear", align_corners=True))

    def vector(self, regions: Tensor) -> Tensor:
        return self.upper(regions).mean((2, 3))


class _AveragingBlock(nn.Module):
    """One of timm's Inception blocks, with its average pool moved behind its 1×1 conv, which pads for it.

    That is the same function, on fewer channels. It also avoids a padded `avg_pool2d`, whose channels-last
    gradient on CUDA is wrong in torch 2.11 (pytorch issue 188344).
    """

    def __init__(self, block: Any) -> None:
        super().__init__()
        block.branch_pool.conv.padding = (1, 1)
        block.branch_pool.bn = nn.Sequential(nn.AvgPool2d(3, stride=1), nn.ReLU(inplace=True))
        for name, layer in block.named_children():
            self.add_module(name, layer)

    def forward(self, features: Tensor) -> Tensor:
        """A branch's layers are numbered from 1, and it may end in two side by side, `a` and `b`."""
        branches: list[Tensor] = []
        source = features
        for name, layer in self.named_children():
            if name.endswith(("1x1", "_1", "_pool")):
                source = features
            elif not name.endswith("b"):
                source = branches.pop()
            branches.append(layer(source))
        return torch.cat(branches, dim=1)


class Normalising(Pretrained):
    """For weights that expect ImageNet's normalisation."""

    mean: Tensor
    deviation: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(IMAGENET_MEAN)[:, None, None])
        self.register_buffer("deviation", torch.tensor(IMAGENET_DEVIATION)[:, None, None])

    def normalised(self, images: Tensor) -> Tensor:
        return ((images + 1) / 2 - self.mean) / self.deviation


class VggDetails(Normalising):
    """ImageNet VGG-16 up to relu2_2, at half the image's size."""

    setting = "vgg"
    channels = 128

    def __init__(self) -> None:
        super().__init__()
        self.features = nn.Sequential(
            *_conv_relu(3, 64),
            *_conv_relu(64, 64),
            nn.MaxPool2d(2),
            *_conv_relu(64, 128),
            *_conv_relu(128, 128),
        )
        self.requires_grad_(False)

    def load_pretrained(self, weights: Weights) -> None:
        self.features.load_state_dict({key: weights[f"features.{key}"] for key in self.features.state_dict()})

    def forward(self, images: Tensor) -> Tensor:
        return self.features(self.normalised(images))


class ResNetPyramid(Normalising):
    """The outputs of ImageNet ResNet-18's stages, with its batch norms folded in."""

    setting = "resnet"
    SMALLEST_MAP = 4
    _NORM_EPSILON = 1e-5

    def __init__(self) -> None:
        super().__init__()
        from timm.models.resnet import resnet18

        self.network = resnet18(num_classes=0)
        for name, conv in self._convs():
            conv.bias = nn.Parameter(torch.zeros(conv.out_channels))
            if (conv.kernel_size, conv.stride) == ((3, 3), (1, 1)):
                conv.__class__ = Conv3x3  # A new module would draw other random weights.
            self.network.set_submodule(self._norm_after(name), nn.Identity())
        self.requires_grad_(False)

    @classmethod
    def shapes(cls, size: int) -> list[tuple[int, int]]:
        """The channels and the side of each map that an image of this size gives."""
        shapes = ((64 << stage, size // 4 >> stage) for stage in range(4))
        return [(channels, side) for channels, side in shapes if side >= cls.SMALLEST_MAP]

    def load_pretrained(self, weights: Weights) -> None:
        for name, conv in self._convs():
            _load_folded(conv, weights, name, self._norm_after(name), self._NORM_EPSILON)

    def forward(self, images: Tensor, stages: int = 4) -> list[Tensor]:
        network = self.network
        # Pooling first is the same function, and leaves the activation a quarter of the values.
        maps = [network.maxpool(network.conv1(self.normalised(images))).relu()]
        for stage in range(len(self.shapes(images.shape[-1])[:stages])):
            maps.append(getattr(network, f"layer{stage + 1}")(maps[-1]))
        return maps[1:]

    def _convs(self) -> list[tuple[str, nn.Conv2d]]:
        return [(name, conv) for name, conv in self.network.named_modules() if isinstance(conv, nn.Conv2d)]

    @staticmethod
    def _norm_after(conv: str) -> str:
        return conv.replace("conv", "bn").replace("downsample.0", "downsample.1")


class SmallBackbone(nn.Module):
    """Trained in the matching phase. Its regions stand in for Inception's, its first layer for VGG."""

    def __init__(self, width: int, image_size: int) -> None:
        super().__init__()
        self._image_size = image_size
        self.detail_channels, self.region_channels, self.vector_channels = width, 4 * width, 8 * width
        self.details = _halving(3, width)
        self.lower = nn.Sequential(_halving(width, 2 * width), _halving(2 * width, 4 * width))
        self.upper = _halving(4 * width, 8 * width)

    def regions(self, images: Tensor) -> Tensor:
        if images.shape[-1] > self._image_size:
            images = F.adaptive_avg_pool2d(images, self._image_size)
        return self.lower(self.details(images))

    def vector(self, regions: Tensor) -> Tensor:
        return self.upper(regions).mean((2, 3))


def _load_folded(conv: nn.Conv2d, weights: Weights, name: str, norm: str, epsilon: float) -> None:
    mean, variance, scale, shift = (
        weights[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")
    )
    weight, bias = fuse_conv_bn_weights(
        weights[f"{name}.weight"], None, mean, variance, epsilon, scale, shift
    )
    conv.load_state_dict({"weight": weight, "bias": bias})


def _conv_relu(inputs: int, outputs: int) -> tuple[nn.Module, nn.Module]:
    return Conv3x3(inputs, outputs), nn.ReLU(inplace=True)


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, 4, stride=2, padding=1, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs), nn.LeakyReLU(0.2, inplace=True))
