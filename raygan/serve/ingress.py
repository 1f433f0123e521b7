"""The ingress deployment: the HTTP API, which calls the generator and editor deployments."""

import asyncio
import functools
from typing import Any

from fastapi import FastAPI
from ray import serve
from ray.exceptions import RayActorError
from ray.serve.exceptions import BackPressureError, DeploymentUnavailableError
from ray.serve.handle import DeploymentHandle

from raygan.cluster.connection import is_embedded
from raygan.cluster.ray_internals import confine_replica
from raygan.inference.requests import RequestBuilder
from raygan.serve.api import Service, build_api
from raygan.serve.errors import ApiError, busy
from raygan.serve.metrics import metrics_routes

TIMEOUT_SECONDS = 120
GRACE_SECONDS = TIMEOUT_SECONDS + 30  # For the requests in flight at a stop.
_RETRY_PAUSE_SECONDS = 0.2
Bound = tuple[str, RequestBuilder, DeploymentHandle[Any] | None]


async def _call(handle: DeploymentHandle[Any] | None, *arguments: Any) -> Any:
    """Drawing has no side effects, so a request whose replica died is simply sent again."""
    assert handle is not None, "the request builder refuses what the model cannot do"
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            while True:
                try:
                    return await handle.remote(*arguments)
                except RayActorError:
                    await asyncio.sleep(_RETRY_PAUSE_SECONDS)
    except BackPressureError:
        raise busy() from None
    except (TimeoutError, DeploymentUnavailableError):
        raise ApiError(503, "No replica answered in time. Try again shortly.", code="unavailable") from None


@serve.ingress()
class Ingress:
    def __init__(self, generating: Bound, editing: Bound, key_digest: bytes | None) -> None:
        confine_replica()
        self._services = [
            Service(name, builder, functools.partial(_call, handle))
            for name, builder, handle in (generating, editing)
        ]
        self._key_digest = key_digest

    def __serve_build_asgi_app__(self) -> FastAPI:
        # On a cluster each node has a part of the metrics, and Prometheus must scrape them all.
        other_routes = [metrics_routes()] if is_embedded() else []
        return build_api(self._services[0], self._services[1], self._key_digest, *other_routes)
