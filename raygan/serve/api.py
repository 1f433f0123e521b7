"""The HTTP API, independent of Ray: OpenAI's calls for images and models, and those that the page adds."""

import asyncio
import base64
import json
import math
import time
from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from fastapi import APIRouter, Depends, FastAPI, Request, Response

from raygan.data.photos import upright_size
from raygan.inference.requests import MAX_CAPTION_CHARACTERS, PictureRequest, RequestBuilder
from raygan.serve.auth import check_key, refuse_other_sites
from raygan.serve.bodies import BodyReader
from raygan.serve.errors import ApiError, add_error_handlers
from raygan.serve.fields import MAX_COUNT, Caption, Fields, size_name
from raygan.serve.jobs import BadUpload, EditJob, Output
from raygan.serve.page import page_routes
from raygan.serve.uploads import header_size, output_and_pixels, read_edit, read_form

MAX_JSON_BYTES = 64 * 2**10
MAX_UPLOAD_BYTES = 50 * 2**20


class Service(NamedTuple):
    name: str
    builder: RequestBuilder
    call: Callable[..., Awaitable[Any]]


def build_api(
    generator: Service, editor: Service, key_digest: bytes | None, *other_routes: APIRouter
) -> FastAPI:
    """The key guards everything but the page's own files."""

    async def check_site(http_request: Request) -> None:
        if key_digest is None:
            refuse_other_sites(http_request.headers)

    async def check_caller(http_request: Request) -> None:
        check_key(http_request.headers, key_digest)

    # The generated documentation pages would load scripts from elsewhere.
    api, bodies = FastAPI(openapi_url=None, dependencies=[Depends(check_site)]), BodyReader()
    add_error_handlers(api)
    api.include_router(page_routes())
    for routes in (
        _image_routes(generator, editor, bodies),
        _caption_routes("generations", generator.builder, bodies),
        _caption_routes("edits", editor.builder, bodies),
        _model_routes(generator, editor),
        *other_routes,
    ):
        api.include_router(routes, dependencies=[Depends(check_caller)])
    return api


def _image_routes(generator: Service, editor: Service, bodies: BodyReader) -> APIRouter:
    router = APIRouter(prefix="/v1/images")

    async def ask_editor(pixels: int, job: EditJob | bytes) -> Any:
        if isinstance(answer := await editor.call(pixels, job), BadUpload):
            raise ApiError(400, answer.message, answer.field)
        return answer

    @router.post("/generations")
    async def generations(http_request: Request) -> Response:
        fields = Fields.model_validate_json(await bodies.limited(http_request, MAX_JSON_BYTES).body())
        requests = fields.requests(
            lambda prompt, seed: generator.builder.generation(prompt, seed, fields.box, fields.truncation)
        )
        output = fields.output((generator.builder.image_size, generator.builder.image_size))
        return await _reply(generator, fields, requests, await generator.call(requests, output), output)

    @router.post("/edits")
    async def edits(http_request: Request) -> Response:
        editor.builder.require_editor()
        fields, upload = await read_edit(bodies.limited(http_request, MAX_UPLOAD_BYTES))
        requests = fields.requests(editor.builder.edit)
        output, pixels = await asyncio.to_thread(output_and_pixels, fields, upload)
        pictures = await ask_editor(
            pixels, EditJob(requests, upload, fields.strength, fields.resize_mask, output)
        )
        return await _reply(editor, fields, requests, pictures, output)

    @router.post("/previews")
    async def previews(http_request: Request) -> dict[str, str]:
        editor.builder.require_editor()
        _, upload = await read_form(bodies.limited(http_request, MAX_UPLOAD_BYTES))
        size = await asyncio.to_thread(header_size, upload.photo)
        preview = await ask_editor(math.prod(size), upload.photo)
        encoded = base64.b64encode(preview.webp).decode()
        return {"b64_json": encoded, "size": size_name(size), "own_format": preview.own_format.lower()}

    return router


def _caption_routes(task: str, builder: RequestBuilder, bodies: BodyReader) -> APIRouter:
    """Each task has its own, since the editor may be another model."""
    router = APIRouter(prefix=f"/v1/captions/{task}")
    guide = json.dumps({"examples": builder.examples, "words": builder.words})

    @router.get("")
    async def examples_and_words() -> Response:
        return _json(guide)

    @router.post("")
    async def reading(http_request: Request) -> dict[str, Any]:
        caption = Caption.model_validate_json(await bodies.limited(http_request, MAX_JSON_BYTES).body())
        return (await asyncio.to_thread(builder.reading, caption.prompt, edits=task == "edits"))._asdict()

    return router


def _model_routes(generator: Service, editor: Service) -> APIRouter:
    router, started = APIRouter(prefix="/v1/models"), int(time.time())
    same = editor.builder is generator.builder or editor.name == generator.name
    roles = [(generator, True, same), *([] if same else [(editor, False, True)])]
    listed = {
        name: {"id": name, "object": "model", "created": started, "owned_by": "raygan"}
        | {"recipe": builder.recipe, "size": builder.image_size, "takes_box": builder.takes_box}
        | {"generates": generates and builder.can_generate, "edits": edits and editor.builder.can_edit}
        for (name, builder, _), generates, edits in roles
    }

    @router.get("")
    async def models() -> dict[str, Any]:
        limits = {"prompt": MAX_CAPTION_CHARACTERS, "n": MAX_COUNT, "upload_bytes": MAX_UPLOAD_BYTES}
        return {"object": "list", "data": list(listed.values()), "limits": limits}

    @router.get("/{name}")
    async def model(name: str) -> dict[str, Any]:
        if name not in listed:
            message = f"There is no model {name}. This server has {' and '.join(listed)}."
            raise ApiError(404, message, "model", "model_not_found")
        return listed[name]

    return router


async def _reply(
    service: Service, fields: Fields, requests: list[PictureRequest], pictures: list[bytes], output: Output
) -> Response:
    def as_json() -> str:
        data = [
            {"b64_json": base64.b64encode(picture).decode(), "seed": request.seed}
            for picture, request in zip(pictures, requests, strict=True)
        ]
        facts = {"output_format": output.image_format.lower(), "size": size_name(upright_size(pictures[0]))}
        unknown = service.builder.tokenizer.unknown(fields.prompt)
        return json.dumps({"created": int(time.time()), "data": data, **facts, "unknown_words": unknown})

    is_large = sum(map(len, pictures)) > 2**20
    return _json(await asyncio.to_thread(as_json) if is_large else as_json())


def _json(text: str) -> Response:
    return Response(text, media_type="application/json")
