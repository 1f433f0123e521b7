"""swift's editor: it learns from real photos which parts each noun names, and recolours those."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from raygan.data.colour_words import COLOURS
from raygan.data.layouts import PARTS, mask_and_parts
from raygan.errors import RayganError
from raygan.networks.editors import EDITORS, Editor
from raygan.networks.generators import GENERATORS
from raygan.networks.inputs import GeneratorInputs
from raygan.networks.matting import WORKING_SIZE, GuidedFilter, blurred, matte, ramp, resized
from raygan.networks.oklab import from_oklab, to_oklab
from raygan.networks.phrases import COLOUR, SKIPPED, described_nouns, role_of
from raygan.networks.repainting import repainted, resemblance
from raygan.parts import Declaration
from raygan.settings import ModelSettings, PartConfig, Settings

CLUSTERS = 64
MIDDLE_LIGHTNESS = 0.55
_SHARPNESS = 3
_WHOLE_SUBJECT = 0.42  # A noun whose mean over the clusters is this much of its largest value names them all.
_UNKNOWN_NOUN = 0.02  # So much of the whole subject is added to each noun, and decides for one never seen.
_SAMPLED_SIDE, _RETOUCHING_SIZE = 32, 64
_LEAST_AMOUNT = 0.1  # Far under what changes a pixel.
_LEAST_STRENGTH = 0.1  # Of the largest coefficient. A weaker noun, such as "branch", is scenery.
_TINY = 1e-6


class _Plan(NamedTuple):
    """What each cluster is to become, as [batch, channels, clusters]."""

    amount: Tensor
    darker: Tensor  # "Black and white wings" have two colours, for their darker and lighter pixels.
    lighter: Tensor


@EDITORS.register("recolouring")
class RecolouringEditor(Editor):
    """The layouts' parts are clustered. A cluster's colour is regressed on the colours that a caption names,
    with a coefficient for each noun: "black wings" darken only the clusters that lie on wings.
    """

    Config = PartConfig
    objective, edit_size, recolours = "part-colours", 512, True
    roles: Tensor
    palette: Tensor

    @classmethod
    def declare(cls, settings: Settings) -> Iterator[Declaration]:
        yield from super().declare(settings)
        if not (GENERATORS[settings.model.generator.kind].needs_layout and settings.model.finds_subject):
            raise RayganError(
                "The recolouring editor needs the layout generator and model.finds_subject. "
                "Set model.corrector=masked."
            )

    def __init__(self, settings: ModelSettings) -> None:
        super().__init__(settings)
        self.centres = nn.Parameter(0.3 * torch.randn(CLUSTERS, PARTS))
        self.usual_colours = nn.Parameter(torch.zeros(CLUSTERS, 3))

    def size_for(self, vocabulary_size: int) -> None:
        self.coefficients = nn.Parameter(torch.zeros(vocabulary_size, CLUSTERS))
        self.register_buffer("roles", torch.arange(vocabulary_size) % (COLOUR + 1))
        self.register_buffer("palette", torch.zeros(vocabulary_size, 3))

    def read_vocabulary(self, words: Sequence[str]) -> None:
        self.roles.copy_(torch.tensor([SKIPPED, *map(role_of, words)]))
        colours = torch.tensor([COLOURS.get(word, (0, 0, 0)) for word in ["", *words]])
        self.palette.copy_(to_oklab(colours[..., None] / 127.5 - 1)[..., 0])

    def cluster_logits(self, parts: Tensor, mask: Tensor) -> Tensor:
        """From [batch, channels, side, side] to [batch, clusters, patches].

        The subject's mean is removed, or black birds would get clusters of their own.
        """
        parts, weights, centres = parts.flatten(2), mask.flatten(2).square(), self.centres
        parts = parts - (parts * weights).sum(2, keepdim=True) / (weights.sum(2, keepdim=True) + _TINY)
        distances = parts.square().sum(1, keepdim=True) - 2 * centres @ parts
        return -_SHARPNESS * (distances + centres.square().sum(1, keepdim=True))

    def cluster_colours(self, tokens: Tensor) -> Tensor:
        """The regression: [batch, 3, clusters], as differences from a middle grey."""
        described = described_nouns(self.roles[tokens]).float()
        named = (described / described.sum(1, keepdim=True).clamp(min=1)).mT @ centred(
            self.palette[tokens], 2
        )
        return self.usual_colours.T + named.mT @ F.embedding(tokens, self.coefficients)

    def edit(self, inputs: GeneratorInputs) -> Tensor:
        photos, subject, inside = inputs.photo.pixels, inputs.photo.subject, inputs.photo.matte
        assert photos is not None and subject is not None and inside is not None  # noqa: PT018
        assert inputs.tokens is not None
        colours, side = to_oklab(photos.contiguous()), min(WORKING_SIZE, photos.shape[-1])
        mask, inside = subject[:, :1].sigmoid(), resized(inside, side)
        clusters = self._clusters(subject[:, 1:], mask)
        plan = self._plan(
            inputs.tokens, self._claims(inputs.tokens), clusters, resized(colours, side), inside
        )
        return self._painted(photos, colours, plan, clusters, mask, inside)

    def retouch(self, pictures: Tensor, layouts: Tensor, tokens: Tensor) -> Tensor:
        """A generated picture's layout has its subject and parts, so DINOv2 is not needed."""
        mask, parts = mask_and_parts(layouts)
        clusters, claims = self._clusters(parts, mask), self._claims(tokens, ignore_scenery=True)
        sampled = to_oklab(resized(pictures, _RETOUCHING_SIZE).contiguous())
        plan = self._plan(tokens, claims, clusters, sampled, mask.square())
        if not (torch.compiler.is_exporting() or plan.amount.amax() > _LEAST_AMOUNT):
            return pictures
        colours = to_oklab(pictures.contiguous())
        subject = matte(colours, mask.clamp(0.01, 0.99).logit(), _RETOUCHING_SIZE)
        painted = self._painted(pictures, colours, plan, clusters, mask, resized(subject, _RETOUCHING_SIZE))
        return pictures.lerp(painted, subject)

    def _clusters(self, parts: Tensor, mask: Tensor) -> Tensor:
        return self.cluster_logits(parts, mask).softmax(1).unflatten(2, mask.shape[2:])

    def _painted(
        self, photos: Tensor, colours: Tensor, plan: _Plan, clusters: Tensor, mask: Tensor, inside: Tensor
    ) -> Tensor:
        """`colours` are the photos in Oklab. `inside` is their matte, at the size to work at."""
        small = resized(colours, side := inside.shape[-1])
        usual = self.usual_colours[:, 0].expand_as(plan.amount)
        values = torch.cat([plan.amount, usual, plan.amount * plan.darker, plan.amount * plan.lighter], dim=1)
        maps = (values @ clusters.flatten(2)).unflatten(2, mask.shape[2:])
        # Weighted, so that the background's clusters do not weaken the subject's rim.
        maps = resized(blurred(maps, 0.015, mask + _TINY), side)
        amount, along_edges = maps[:, :1] + _TINY, GuidedFilter(small, 0.025, 1e-3)
        darker, lighter = along_edges(blurred(maps[:, 2:] / amount, 0.01, amount)).chunk(2, dim=1)
        amount = ramp(along_edges(amount), 0.25, 0.6)
        painted = repainted(colours, amount * inside, inside, darker, lighter, maps[:, 1:2])
        return photos.lerp(from_oklab(painted), resized(amount, photos.shape[-1]))

    def _plan(
        self, tokens: Tensor, claims: Tensor, clusters: Tensor, colours: Tensor, inside: Tensor
    ) -> _Plan:
        """A colour that its part has already changes nothing, though it still keeps other colours off."""
        named = self.palette[tokens]
        # Where two nouns claim a cluster, the one that names less of the subject wins.
        rank = claims * (-8 * claims.mean(2, keepdim=True)).exp()
        wins = claims * ramp(rank / (rank.amax(1, keepdim=True) + _TINY), 0.5, 0.9)

        pixels = (resized(clusters, _SAMPLED_SIDE) * resized(inside, _SAMPLED_SIDE)).flatten(2)
        sampled = F.interpolate(colours, _SAMPLED_SIDE, mode="nearest").flatten(2)
        areas = pixels.sum(2)[:, None]
        fitting = (wins * (resemblance(named, sampled) @ pixels.mT)).sum(1, keepdim=True).minimum(areas)
        present = (wins * fitting).sum(2, keepdim=True) / ((wins * areas).sum(2, keepdim=True) + _TINY)
        # Where the other colours fit, the caption describes this photo, and a small patch is enough.
        counted = wins.amax(2, keepdim=True)
        fits = counted * ramp(present, 0.03, 0.15)
        others = (fits.sum(1, keepdim=True) - fits) / (counted.sum(1, keepdim=True) - counted).clamp(min=1)
        weights = wins * ramp(present / (0.45 - 0.38 * ramp(others, 0.2, 0.6)), 1.1, 0.9)

        def chosen(leaning: float) -> Tensor:
            leant = weights * (leaning * named[..., :1]).exp()
            return named.mT @ (leant / leant.sum(1, keepdim=True).clamp(min=1e-20))

        return _Plan(weights.amax(1, keepdim=True), chosen(-20), chosen(20))

    def _claims(self, tokens: Tensor, *, ignore_scenery: bool = False) -> Tensor:
        """[batch, words, clusters], from 0 to 1: the clusters that each colour word describes."""
        roles, coefficients = self.roles[tokens], self.coefficients.relu()
        # The subject's own noun, such as "bird", outweighs the others here.
        whole = _scaled((coefficients * coefficients.mean(1, keepdim=True).square()).sum(0))
        learned = described_nouns(roles).float() @ coefficients[tokens]
        own = _scaled(learned + _UNKNOWN_NOUN * whole)
        strength = learned.amax(2, keepdim=True) / (coefficients.max() + _TINY)
        # A small part's coefficients are weak, and only its best clusters stand out from the noise.
        part, noise = _as_part(own, whole), 0.5 * ramp(strength, 0.42, 0.17)
        # A cluster that is plainly another large part's is left to it.
        is_large = (coefficients.amax(1, keepdim=True) > coefficients.max() / 2) & ~_is_whole(coefficients)
        rivals = (_as_part(_scaled(coefficients), whole) * is_large).amax(0)
        part = ramp(part - noise, 0.06, 0.2) * ramp(part / (rivals + _TINY), 0.35, 0.6)
        counts = (roles == COLOUR)[..., None]
        if ignore_scenery:  # The first colour is taken for the subject's, even if its noun is unknown.
            counts = counts & ((counts.cumsum(1) == 1) | (strength > _LEAST_STRENGTH))
        return torch.where(_is_whole(own), ramp(own, 0.16, 0.27), part) * counts


def _is_whole(coefficients: Tensor) -> Tensor:
    return _scaled(coefficients).mean(-1, keepdim=True) > _WHOLE_SUBJECT


def _as_part(own: Tensor, whole: Tensor) -> Tensor:
    """From 0 at a noun's mean over the clusters to 1 at its best."""
    part = _scaled(own / (whole + 0.5))  # A cluster at the rim is partly background, and weak for every noun.
    mean = part.mean(-1, keepdim=True)
    return (part - mean) / (1 - mean + _TINY)


def _scaled(values: Tensor) -> Tensor:
    return values / values.amax(-1, keepdim=True).clamp(min=1e-20)


def centred(colours: Tensor, axis: int) -> Tensor:
    lightness, chroma = colours.split([1, 2], axis)
    return torch.cat([lightness - MIDDLE_LIGHTNESS, chroma], dim=axis)
