"""The two encoders that match captions with images."""

import hashlib

from safetensors.torch import save
from torch import nn

from raygan.networks.backbones import Inception, SmallBackbone
from raygan.networks.image_encoder import ImageEncoder
from raygan.networks.text_encoder import TextEncoder
from raygan.settings import EncoderSettings


class Encoders(nn.Module):
    def __init__(self, settings: EncoderSettings, vocabulary_size: int, *, text_only: bool = False) -> None:
        super().__init__()
        self.text_encoder = TextEncoder(
            vocabulary_size,
            settings.embedding,
            settings.features,
            settings.dropout,
            settings.sentence_scale,
        )
        if not text_only:
            is_small = settings.backbones == "small"
            backbone = SmallBackbone(settings.small_width, settings.image_size) if is_small else Inception()
            self.image_encoder = ImageEncoder(backbone, settings.features)


def fingerprint(network: nn.Module) -> str:
    """A hash of the weights, the same on every device and in every memory layout."""
    weights = {name: tensor.cpu().contiguous() for name, tensor in network.state_dict().items()}
    return hashlib.sha256(save(weights)).hexdigest()[:12]
