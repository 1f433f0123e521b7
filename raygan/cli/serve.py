import contextlib
from typing import Annotated

import typer

from raygan.cli.options import Device


def serve(
    model: Annotated[
        str | None, typer.Argument(help="Default: RAYGAN_MODEL, else the latest run in runs/.")
    ] = None,
    editor: Annotated[str | None, typer.Option(help="Another model, for edits.")] = None,
    host: Annotated[str, typer.Option(help="Any but loopback needs RAYGAN_API_KEY.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=1, max=65535)] = 8000,
    device: Device = None,
    access_log: Annotated[
        str | None, typer.Option(help="A folder for a log of the requests, without their captions.")
    ] = None,
) -> None:
    """Serve the OpenAI images API and a web page, on this machine."""
    from raygan.devices import require_gpu
    from raygan.serve.running import serve_until_stopped

    if device == "gpu":
        require_gpu()
    with contextlib.suppress(KeyboardInterrupt):
        arguments = {"model": model, "editor": editor, "access_log": access_log}
        serve_until_stopped(arguments, host, port, lambda line: print(line, flush=True))
