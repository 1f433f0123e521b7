"""Charts and heat maps, as data URLs for a self-contained page."""

import base64
import contextlib
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from raygan.data.photos import encode

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

Series = tuple[Sequence[Any], Sequence[float]]
Panel = Mapping[str, Sequence[Series]]  # Each name's lines.
_COLOUR_MAP = "inferno"
_LINE_STYLES = ("solid", "dashed", "dotted")
_PICTURE_SHARE = 0.18  # Of a heat map: enough to show the shapes.


def embedded(picture: Image.Image) -> str:
    return f"data:image/png;base64,{base64.b64encode(encode(picture)).decode()}"


def line_style(number: int) -> tuple[str, str]:
    """A colour and a pattern, which mean the same to matplotlib and in CSS."""
    from matplotlib.colors import TABLEAU_COLORS

    lap, place = divmod(number, len(TABLEAU_COLORS))
    return str(list(TABLEAU_COLORS.values())[place]), _LINE_STYLES[lap % len(_LINE_STYLES)]


def chart(series: Mapping[str, Series], x_label: str, colours: Sequence[str], **options: Any) -> str:
    """With a legend. `colours` lists all names, so that each has the same colour in every chart."""
    from matplotlib.ticker import LogLocator

    with _figure() as figure:
        axes = figure.subplots()
        if options.pop("xscale", "linear") == "log":
            axes.set_xscale("log")
            # The usual labels are TeX, which is off so that users' names stay text.
            axes.xaxis.set(
                major_locator=LogLocator(subs=(1, 2, 5)), major_formatter="{x:g}", minor_formatter=""
            )
        _plot(axes, {name: [own] for name, own in series.items()}, colours, options)
        figure.legend(
            axes.lines, list(series), loc="outside upper center", ncols=3, fontsize=7, frameon=False
        )
        axes.set_xlabel(x_label)
        return _svg(figure)


def panel_chart(
    panels: Mapping[str, Panel], x_label: str, colours: Sequence[str], sharey: bool = False, **options: Any
) -> str:
    """Titled panels side by side. The page supplies the legend, where long names can wrap."""
    with _figure() as figure:
        (row,) = figure.subplots(1, len(panels), sharey=sharey, squeeze=False)
        for axes, (title, panel) in zip(row, panels.items(), strict=True):
            _plot(axes, panel, colours, {"linewidth": 1.2, **options})
            axes.set_title(title, fontsize=9)
            axes.locator_params("x", nbins=8 // len(panels) or 1)
        figure.supxlabel(x_label, fontsize=9)
        return _svg(figure)


def heat_map(values: NDArray[np.floating], picture: Image.Image) -> Image.Image:
    """Values from 0 to 1 as colours, over a faint grey copy of the picture."""
    import matplotlib

    resized = Image.fromarray(values.astype(np.float32)).resize(picture.size, Image.Resampling.BILINEAR)
    colours = matplotlib.colormaps[_COLOUR_MAP](np.asarray(resized).clip(0, 1), bytes=True)
    return Image.blend(
        Image.fromarray(colours).convert("RGB"), picture.convert("L").convert("RGB"), _PICTURE_SHARE
    )


def heat_scale() -> Image.Image:
    """The key to `heat_map`, from 0 on the left to 1."""
    return heat_map(np.linspace(0, 1, 64)[None], Image.new("L", (64, 1), 128))


@contextlib.contextmanager
def _figure() -> Iterator["Figure"]:
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context({"text.parse_math": False, "font.size": 9, "svg.hashsalt": "raygan"}):
        yield Figure((4.2, 2.6), layout="constrained")


def _plot(axes: "Axes", panel: Panel, names: Sequence[str], options: Mapping[str, Any]) -> None:
    for name, lines in panel.items():
        colour, pattern = line_style(names.index(name))
        for x, y in lines:
            axes.plot(x, y, **{"color": colour, "linestyle": pattern, **options})
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def _svg(figure: "Figure") -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(buffer.getvalue()).decode()}"
