"""One stage's spectral-norm discriminator."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils import parametrize
from torch.nn.utils.parametrizations import spectral_norm

from raygan.networks.blocks import initialise_orthogonally

LEAK = 0.2


class SentenceJoiningConv(nn.Conv2d):
    """A 3×3 conv over 4×4 features joined with a tiled sentence.

    The conv is linear, so the features' share is computed once for any number of sentences, and a
    sentence's share is a bias that differs only where the kernel overhangs the edge.
    """

    taps_inside: Tensor

    def __init__(self, channels: int, sentence_features: int) -> None:
        super().__init__(channels + sentence_features, channels, 3, padding=1)
        self.register_buffer(
            "taps_inside", F.unfold(torch.ones(1, 1, 4, 4), 3, padding=1)[0], persistent=False
        )

    def join(self, features: Tensor, rows: Tensor, sentences: Tensor) -> Tensor:
        """The conv of `features[rows[i]]` joined with `sentences[i]`, for each i."""
        on_features, on_sentence = self.weight.split([features.shape[1], sentences.shape[1]], dim=1)
        taps = torch.einsum("bs,ost->bot", sentences, on_sentence.flatten(2))
        bias = (taps @ self.taps_inside).unflatten(2, (4, 4))
        return F.conv2d(features, on_features, self.bias, padding=1).index_select(0, rows) + bias


class Discriminator(nn.Module):
    """Halves the image down to 4×4, then gives an unconditional and a sentence-conditional logit.

    It has no batch statistics, so real and fake images can share a pass.
    """

    def __init__(self, size: int, width: int, sentence_features: int) -> None:
        super().__init__()
        self.trunk = nn.Sequential()
        inputs, outputs = 3, width
        while size > 4:
            self.trunk.extend([nn.Conv2d(inputs, outputs, 4, 2, 1), nn.LeakyReLU(LEAK, inplace=True)])
            inputs, outputs, size = outputs, 2 * outputs, size // 2
        while inputs > 8 * width:
            self.trunk.extend([nn.Conv2d(inputs, inputs // 2, 3, 1, 1), nn.LeakyReLU(LEAK, inplace=True)])
            inputs //= 2
        self.joint = SentenceJoiningConv(inputs, sentence_features)
        self.unconditional = nn.Linear(inputs * 4 * 4, 1)
        self.conditional = nn.Linear(inputs * 4 * 4, 1)
        initialise_orthogonally(self)
        for module in list(self.modules()):
            if isinstance(module, nn.Conv2d):
                spectral_norm(module)
        self.eval()  # Only advance_spectral_norms runs the power iteration.

    def forward(self, images: Tensor, rows: Tensor, sentences: Tensor) -> tuple[Tensor, Tensor]:
        """A logit for each image, and one for each pair of `images[rows[i]]` and `sentences[i]`."""
        features = self.trunk(images)
        joined = F.leaky_relu(self.joint.join(features, rows, sentences), LEAK)
        unconditional, conditional = (
            self.unconditional(features.flatten(1)),
            self.conditional(joined.flatten(1)),
        )
        return unconditional[:, 0].float(), conditional[:, 0].float()


@torch.no_grad()
def advance_spectral_norms(network: nn.Module) -> None:
    """One power iteration. Once a step, not once a pass, so that micro-batches all see the same weights."""
    for module in network.modules():
        if isinstance(module, parametrize.ParametrizationList):
            module.train()
            module()
            module.eval()
