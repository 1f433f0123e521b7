"""Ray Serve's Prometheus metrics, on the API's own port."""

import os
import urllib.request

import ray
from fastapi import APIRouter
from fastapi.responses import PlainTextResponse

_SERVES_LINES = ("ray_serve_", "# HELP ray_serve_", "# TYPE ray_serve_")
_TIMEOUT_SECONDS = 10


def metrics_routes() -> APIRouter:
    """For an embedded Ray. It exports its metrics on a random port, to those who have its random token."""
    router, (node,) = APIRouter(), ray.nodes()
    exporter = f"http://127.0.0.1:{node['MetricsExportPort']}/metrics"
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    opener.addheaders = [("Authorization", f"Bearer {os.environ['RAY_AUTH_TOKEN']}")]

    @router.get("/metrics")
    def metrics() -> PlainTextResponse:
        with opener.open(exporter, timeout=_TIMEOUT_SECONDS) as reply:
            lines = reply.read().decode().splitlines(keepends=True)
        text = "".join(line for line in lines if line.startswith(_SERVES_LINES))
        return PlainTextResponse(text, media_type="text/plain; version=0.0.4")

    return router
