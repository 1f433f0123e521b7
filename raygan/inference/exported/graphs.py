"""A model's networks as ONNX graphs, from tokens and noise to pixels."""

import contextlib
import inspect
import io
import logging
import warnings
from collections.abc import Iterator
from typing import Any

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from raygan.data.pixels import to_pixels
from raygan.inference.framing import FINDER_SIZE
from raygan.inference.requests import PictureRequest, batch_of
from raygan.networks.inputs import Noise
from raygan.networks.layout_finder import SubjectFinder
from raygan.networks.system import System

OPSET = 20
# torch.export takes a size of 1 for a constant, and two equal sizes for one.
_EXAMPLE_BATCH, _EXAMPLE_WORDS = 2, 5


class _Drawing(nn.Module):
    def __init__(self, system: System) -> None:
        super().__init__()
        self.system = system

    def forward(
        self,
        tokens: Tensor,
        z: Tensor,
        epsilon: Tensor,
        boxes: Tensor,
        photos: Tensor | None = None,
        subjects: Tensor | None = None,
    ) -> Tensor:
        return to_pixels(self.system(self.system.inputs(tokens, Noise(z, epsilon), boxes, photos, subjects)))


def to_onnx(system: System, request: PictureRequest) -> bytes:
    """For requests of this kind. The graph takes any batch and caption length."""
    arrays = batch_of([request._replace(tokens=[1] * _EXAMPLE_WORDS)] * _EXAMPLE_BATCH)
    examples = {name: torch.from_numpy(each) for name, each in arrays.items()}
    examples |= system.generator.noise(_EXAMPLE_BATCH, torch.device("cpu"), torch.Generator())._asdict()
    examples = {
        name: examples[name] for name in inspect.signature(_Drawing.forward).parameters if name in examples
    }
    batch, words = torch.export.Dim("batch"), torch.export.Dim("words")
    shapes = {name: {0: batch} for name in examples} | {"tokens": {0: batch, 1: words}}
    return _converted(_Drawing(system), examples, shapes, "pixels")


def finder_to_onnx(finder: SubjectFinder) -> bytes:
    """The graph takes one photo."""
    photos = torch.zeros(1, FINDER_SIZE, FINDER_SIZE, 3, dtype=torch.uint8)
    return _converted(finder, {"photos": photos}, None, "subjects")


def _converted(network: nn.Module, examples: dict[str, Tensor], shapes: Any, output: str) -> bytes:
    """With only the inputs that it reads."""
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            network.eval(),
            kwargs=examples,
            dynamic_shapes=shapes,
            output_names=[output],
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model = program.model
    for unread in [value for value in model.graph.inputs if not value.uses()]:
        model.graph.inputs.remove(unread)
    ClearMetadataAndDocStringPass()(model)  # Each node has a stack trace, with this machine's paths.
    return ir.to_proto(model).SerializeToString()


@contextlib.contextmanager
def _quiet() -> Iterator[None]:
    """The exporter warns of its own internals, and prints the whole graph if it fails."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
