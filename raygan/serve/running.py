"""`raygan serve`: the application on a Ray that lasts as long as the command."""

import contextlib
import ipaddress
import signal
import socket
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from raygan.cluster.connection import connected, has_cluster
from raygan.cluster.ray_internals import drain_proxies
from raygan.errors import RayganError, Stopped
from raygan.inference.model import Model
from raygan.serve.options import KEY_VARIABLE, Options


def serve_until_stopped(
    arguments: Mapping[str, Any], host: str, port: int, say: Callable[[str], object]
) -> None:
    if has_cluster():
        raise RayganError(
            "RAY_ADDRESS names a cluster. Unset it, or serve there with "
            "`serve run raygan.serve:app model=MODEL`."
        )
    options = Options.parse(arguments)
    if options.key_digest() is None and not _is_loopback(host):
        raise RayganError(f"Other machines can reach {host}, so a key is required. Set {KEY_VARIABLE}.")
    Model.load(options.chosen_model(), "cpu")  # A bad model is refused before Ray starts.
    if options.editor:
        Model.load(options.editor, "cpu").builder.require_editor()
    if options.access_log:
        _refuse_unwritable(options.access_log.expanduser())
    try:
        socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET).close()
    except OSError as error:
        raise RayganError(
            f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port."
        ) from error
    with connected():
        from ray import serve

        from raygan.serve import app
        from raygan.serve.ingress import GRACE_SECONDS

        quiet = {"log_level": "ERROR", "enable_access_log": False}
        serve.start(http_options={"host": host, "port": port}, logging_config=quiet)
        serve.run(app(arguments), logging_config=quiet)
        with contextlib.suppress(Stopped):
            say(f"Serving {options.chosen_model()} at http://{host}:{port}/ until Ctrl-C.")
            while True:
                signal.pause()
        with contextlib.suppress(BrokenPipeError):  # Ctrl-C also ends a `tee` that reads the output.
            say("Finishing the requests in flight. Ctrl-C again stops at once.")
        drain_proxies(GRACE_SECONDS)


def _refuse_unwritable(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise RayganError(
            f"Cannot log to {folder}: {error.strerror}. Give a folder to --access-log."
        ) from error


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
