from typing import Annotated, Literal

import typer

from raygan.api.status import StatusLine
from raygan.cli.options import ModelPath
from raygan.errors import RayganError

_LIBRARIES = ("onnx", "onnx_ir", "onnxruntime", "onnxscript")


def export(
    model: ModelPath,
    out: Annotated[str, typer.Option(help="The folder to make.")],
    file_format: Annotated[Literal["onnx"], typer.Option("--format", help="The graphs' format.")] = "onnx",
) -> None:
    """Write a model as ONNX graphs that run without torch."""
    from importlib.util import find_spec

    if not all(map(find_spec, _LIBRARIES)):
        raise RayganError("Exporting needs the ONNX libraries. Run: pip install onnxruntime onnxscript")

    from raygan.inference.exported.writing import export_onnx

    with StatusLine() as status:
        difference = export_onnx(model, out, status.say)
    print(f"{out} holds the export. Its trial pictures are within {difference} of 255 levels of the model's.")
