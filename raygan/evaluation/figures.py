"""The pictures of a report: training curves, each stage's image, and word attention maps."""

import base64
import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from PIL import Image

from raygan.data.photos import encode
from raygan.data.pixels import to_pixels
from raygan.inference.model import Model
from raygan.inference.requests import PictureRequest

Series = tuple[Sequence[Any], Sequence[float]]


def embedded(picture: Image.Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(encode(picture)).decode()}"


def chart(series: Mapping[str, Series], x_label: str, colours: Sequence[str], **options: Any) -> str:
    """An SVG, as a data URL. `colours` lists all names, so that each has the same colour in every chart."""
    import matplotlib
    from matplotlib.figure import Figure
    from matplotlib.ticker import LogLocator

    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "svg.hashsalt": "raygan"}):
        figure = Figure((4.2, 2.8), layout="constrained")
        axes = figure.subplots()
        if options.pop("xscale", "linear") == "log":
            axes.set_xscale("log")
            # The usual labels are TeX, which is off so that users' names stay text.
            axes.xaxis.set(
                major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
            )
        lines = [
            axes.plot(x, y, color=f"C{colours.index(name) % 10}", **options)[0]
            for name, (x, y) in series.items()
        ]
        figure.legend(lines, list(series), loc="outside upper center", ncols=3, fontsize=7, frameon=False)
        axes.set_xlabel(x_label)
        axes.grid(alpha=0.25)
        axes.spines[["top", "right"]].set_visible(False)
        buffer = io.BytesIO()
        figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"


@torch.no_grad()
def stages_and_attention(
    model: Model, request: PictureRequest
) -> tuple[list[Image.Image], list[tuple[str, Image.Image]]]:
    """Each stage's image and the final one, and the last stage's attention map for each word."""
    inputs = model.system.with_layout(model.generator_inputs([request]))
    generator, corrector = model.system.networks_for(inputs)
    stages = generator(inputs)
    images = [*generator.images(stages), *([model.system(inputs)] if corrector else [])]
    pictures = [Image.fromarray(to_pixels(image)[0].cpu().numpy()) for image in images]
    attention, maps = generator.word_attention(stages, inputs), []
    for token, weights in zip(request.tokens, attention[-1][0].cpu() if attention else (), strict=False):
        # Normalised to the word's own peak, or a weakly attended word would show nothing.
        light = Image.fromarray((weights / weights.max().clamp(min=1e-12)).numpy())
        light = light.resize(pictures[-1].size, Image.Resampling.BILINEAR)
        lit = np.asarray(pictures[-1]) * (0.12 + 0.88 * np.asarray(light)[..., None])
        maps.append((model.tokenizer.decode(token), Image.fromarray(lit.astype(np.uint8))))
    return pictures, maps
