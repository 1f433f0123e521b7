"""Batch norms folded into the layers before them, for networks that will never train again."""

from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval, fuse_linear_bn_eval

from raygan.networks.blocks import Layer, ResidualBlock
from raygan.networks.joining import JoiningConv
from raygan.networks.upsampling import ContentAwareConv, UpsamplingConv
from raygan.networks.winograd import Conv3x3

# By exact type: a user's own subclass might do more after its conv.
_CONVS = (nn.Conv2d, nn.ConvTranspose2d, Conv3x3, UpsamplingConv, ContentAwareConv, JoiningConv)


def fold_norms(network: nn.Module) -> None:
    for block in [module for module in network.modules() if isinstance(module, Layer | ResidualBlock)]:
        conv, norm = block.get_submodule("conv"), block.get_submodule("norm")
        if type(conv) in _CONVS and isinstance(norm, nn.BatchNorm2d):
            folded = fuse_conv_bn_eval(conv, norm, transpose=type(conv) is nn.ConvTranspose2d)  # type: ignore[type-var]
        elif type(conv) is nn.Linear and isinstance(norm, nn.BatchNorm1d):
            folded = fuse_linear_bn_eval(conv, norm)
        else:
            continue
        block.add_module("conv", folded)
        block.add_module("norm", nn.Identity())
