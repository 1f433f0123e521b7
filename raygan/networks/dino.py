"""Frozen DINOv2-small: its patch features for layouts, and several layers' for a discriminator."""

from typing import Any

import torch.nn.functional as F
from torch import Tensor

from raygan.networks.backbones import Normalising, Weights

IMAGE_SIZE, SIDE, FEATURES, LAYERS = 224, 16, 384, 12


def _config(layers: int) -> Any:
    import transformers  # It takes seconds to import.

    return transformers.Dinov2Config(
        hidden_size=FEATURES, num_attention_heads=6, num_hidden_layers=layers, image_size=518
    )


class DinoPatches(Normalising):
    """The features of each patch, as [batch, patches, features]. Its weights set its depth."""

    setting = "dino"
    network: Any

    def load_pretrained(self, weights: Weights) -> None:
        import transformers

        config = _config(sum(name.endswith(".norm1.weight") for name in weights))
        transformers.logging.disable_progress_bar()
        model: Any = transformers.Dinov2Model
        network, found = model.from_pretrained(
            None, config=config, state_dict=dict(weights), output_loading_info=True
        )
        if found["missing_keys"] or not config.num_hidden_layers:
            raise ValueError("it is not DINOv2-small")
        self.network = network.to(self.mean).requires_grad_(False)

    def forward(self, images: Tensor) -> Tensor:
        return self.network(self.normalised(images)).last_hidden_state[:, 1:].float()


class DinoMaps(DinoPatches):
    """The feature maps after each quarter of the layers."""

    MAPS = 4

    def __init__(self) -> None:
        import transformers

        super().__init__()
        self.network = transformers.Dinov2Model(_config(LAYERS)).requires_grad_(False)

    def forward(self, images: Tensor) -> list[Tensor]:  # type: ignore[override]
        images = F.interpolate(images, IMAGE_SIZE, mode="bilinear")
        tokens = [self.network.embeddings(self.normalised(images))]
        for layer in self.network.encoder.layer:
            tokens.append(layer(tokens[-1]))
        chosen = (tokens[(len(tokens) - 1) * quarter // self.MAPS] for quarter in range(1, self.MAPS + 1))
        return [each[:, 1:].unflatten(1, (SIDE, SIDE)).permute(0, 3, 1, 2) for each in chosen]
