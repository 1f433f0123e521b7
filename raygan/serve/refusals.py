"""Saying no in the OpenAI API's shape, and before a request's body is read where that can be done."""

import hashlib
import hmac

from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse
from pydantic import ValidationError
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.types import Message

from raygan.errors import RayganError

RETRY_SECONDS = 2
_TYPES = {401: "authentication_error", 429: "rate_limit_error", 500: "server_error", 503: "server_error"}


class Refusal(HTTPException):
    def __init__(self, status: int, message: str, param: str | None = None, code: str | None = None) -> None:
        headers = {"Retry-After": str(RETRY_SECONDS)} if status in (429, 503) else {}
        super().__init__(status, message, {"WWW-Authenticate": "Bearer"} if status == 401 else headers)
        self.param, self.code = param, code


def answer_errors(api: FastAPI) -> None:
    for kind in (HTTPException, RayganError, ValidationError, ClientDisconnect, Exception):
        api.add_exception_handler(kind, _answer)


async def _answer(request: Request, error: Exception) -> JSONResponse:
    refusal = _as_refusal(error)
    status = refusal.status_code
    body = {
        "message": refusal.detail,
        "type": _TYPES.get(status, "invalid_request_error"),
        "param": getattr(refusal, "param", None),
        "code": getattr(refusal, "code", None),
    }
    return JSONResponse({"error": body}, status, refusal.headers)


def _as_refusal(error: Exception) -> HTTPException:
    if isinstance(error, HTTPException):
        return error
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        param = str(first["loc"][0]) if first["loc"] else None
        return Refusal(400, f"{param or 'The body'}: {first['msg']}.", param)
    if isinstance(error, RayganError | ClientDisconnect):
        return Refusal(400, str(error))
    return Refusal(500, "The server failed. Its log has the cause.")


def check_key(headers: Headers, digest: bytes | None) -> None:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    offered = hashlib.sha256(key.strip().encode("latin-1")).digest()
    if digest and not (scheme.lower() == "bearer" and hmac.compare_digest(offered, digest)):
        raise Refusal(
            401, "This server needs its key, as `Authorization: Bearer KEY`.", code="invalid_api_key"
        )


def limited(request: Request, most_bytes: int) -> Request:
    """The same request, refused as soon as its body is announced or found to be too long."""
    too_long = Refusal(
        413, f"The request is over the limit of {most_bytes:,} bytes.", code="request_too_large"
    )
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise too_long
    received = 0

    async def receive() -> Message:
        nonlocal received
        message = await request.receive()
        received += len(message.get("body", b""))
        if received > most_bytes:
            raise too_long
        return message

    return Request(request.scope, receive)
