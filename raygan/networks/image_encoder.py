"""DAMSM's image encoder."""

from torch import Tensor, nn

from raygan.networks.backbones import Inception, SmallBackbone


class ImageEncoder(nn.Module):
    """Projects a backbone's regions and pooled vector into the space of words and sentences."""

    def __init__(self, backbone: Inception | SmallBackbone, features: int) -> None:
        super().__init__()
        self.backbone = backbone
        self.to_regions = nn.Conv2d(backbone.region_channels, features, 1, bias=False)
        self.to_vector = nn.Linear(backbone.vector_channels, features)
        for projection in (self.to_regions, self.to_vector):
            nn.init.uniform_(projection.weight, -0.1, 0.1)

    def regions(self, images: Tensor) -> Tensor:
        return self.to_regions(self.backbone.regions(images))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """The regions, [batch, features, height, width], and the image vector, [batch, features]."""
        regions = self.backbone.regions(images)
        return self.to_regions(regions), self.to_vector(self.backbone.vector(regions))
