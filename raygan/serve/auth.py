"""Access control: an API key, or without one, a guard against cross-site requests from browsers."""

import hashlib
import hmac
import ipaddress
from urllib.parse import urlsplit

from starlette.datastructures import Headers

from raygan.serve.errors import ApiError
from raygan.serve.options import KEY_VARIABLE


def check_key(headers: Headers, digest: bytes | None) -> None:
    scheme, _, key = headers.get("authorization", "").partition(" ")
    offered = hashlib.sha256(key.encode("latin-1").strip()).digest()
    if digest and not (scheme.lower() == "bearer" and hmac.compare_digest(offered, digest)):
        raise ApiError(
            401, "This server needs its key, as `Authorization: Bearer KEY`.", code="invalid_api_key"
        )


def refuse_other_sites(headers: Headers) -> None:
    """Any web page can send requests to loopback. Without a key, only these headers reveal it."""
    host, origin = headers.get("host", "localhost").lower(), headers.get("origin")
    if not _is_safe_from_dns_rebinding(host):
        raise ApiError(
            403,
            f"Without a key, this server answers only at localhost or an IP address, not at {host}. "
            f"Use one of those, or start it with {KEY_VARIABLE}.",
            code="foreign_host",
        )
    if origin is not None and origin.lower().partition("://")[2] != host:
        raise ApiError(
            403,
            f"Without a key, this server answers no web page but its own, and this one is from {origin}.",
            code="foreign_origin",
        )
    # An HTML form can send JSON as this type, and some browsers give a form no Origin.
    if headers.get("content-type", "").lower().startswith("text/plain"):
        raise ApiError(415, "Send JSON with `Content-Type: application/json`.", code="unsupported_media_type")


def _is_safe_from_dns_rebinding(host: str) -> bool:
    """Any site can point its own name at loopback. The port is free, since a tunnel may change it."""
    try:
        name = urlsplit(f"//{host}").hostname or ""
        if name.removesuffix(".").rpartition(".")[2] != "localhost":
            ipaddress.ip_address(name)
    except ValueError:
        return False
    return True
