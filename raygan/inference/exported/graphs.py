"""A model's networks as ONNX graphs, from tokens and noise to pixels."""

import contextlib
import io
import logging
import warnings
from collections.abc import Iterator

import onnx_ir as ir
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass
from torch import Tensor, nn

from raygan.data.pixels import to_pixels
from raygan.inference.requests import USUAL_BOX
from raygan.networks.inputs import Noise
from raygan.networks.system import System

OPSET = 20
# torch.export takes a size of 1 for a constant, and two equal sizes for one.
_EXAMPLE_BATCH, _EXAMPLE_WORDS = 2, 5


class _Drawing(nn.Module):
    def __init__(self, system: System) -> None:
        super().__init__()
        self.system = system

    def forward(
        self, tokens: Tensor, z: Tensor, epsilon: Tensor, boxes: Tensor, photos: Tensor | None = None
    ) -> Tensor:
        return to_pixels(self.system(self.system.inputs(tokens, Noise(z, epsilon), boxes, photos)))


def to_onnx(system: System, *, edits: bool) -> bytes:
    """The graph takes any batch and caption length, and has only the inputs that it reads."""
    side = system.settings.image_size
    examples = {
        "tokens": torch.ones(_EXAMPLE_BATCH, _EXAMPLE_WORDS, dtype=torch.int64),
        **system.generator.noise(_EXAMPLE_BATCH, torch.device("cpu"), torch.Generator())._asdict(),
        "boxes": torch.tensor([USUAL_BOX] * _EXAMPLE_BATCH),
    }
    if edits:
        examples["photos"] = torch.zeros(_EXAMPLE_BATCH, side, side, 3, dtype=torch.uint8)
    batch, words = torch.export.Dim("batch"), torch.export.Dim("words")
    with _quiet(), torch.no_grad():
        program = torch.onnx.export(
            _Drawing(system).eval(),
            kwargs=examples,
            dynamic_shapes={name: {0: batch} for name in examples} | {"tokens": {0: batch, 1: words}},
            output_names=["pixels"],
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
