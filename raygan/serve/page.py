"""The web page's files."""

from importlib.resources import files

from fastapi import APIRouter, Response

from raygan.serve.errors import ApiError

_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'",
    "Cache-Control": "no-cache",  # Or after an upgrade, a browser could mix old modules with new ones.
}


def page_routes() -> APIRouter:
    router = APIRouter()
    contents = {file.name: file.read_bytes() for file in files("raygan").joinpath("pages/studio").iterdir()}

    @router.get("/studio/{name}")
    async def page_file(name: str) -> Response:
        if name not in contents:
            raise ApiError(404, f"The page has no file {name}.")
        return Response(contents[name], headers=_HEADERS, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    @router.get("/")
    async def page() -> Response:
        return await page_file("index.html")

    return router
