"""The HTTP API without Ray, and reading its replies."""

import base64
import functools

import openai
from starlette.testclient import TestClient

import raygan
from raygan.serve.api import Service, build_api
from raygan.serve.replicas import EditorReplica, GeneratorReplica
from tests.pictures import opened

URL = "http://localhost"  # Only for the headers: the client calls the API in this process.


def replica_here(kind, folder):
    async def draw_alone(replica, requests):
        return replica._draw_each([requests])[0]

    # Ray's batching needs a replica.
    return type("Unbatched", (kind,), {"_draw_batch": draw_alone})(str(folder))


def app_here(folder, key_digest=None):
    builder = raygan.load(folder).builder
    replicas = functools.cache(lambda kind: replica_here(kind, folder))
    generator = Service("run", builder, lambda *arguments: replicas(GeneratorReplica)(*arguments))
    editor = Service("run", builder, lambda *arguments: replicas(EditorReplica)(*arguments))
    return build_api(generator, editor, key_digest)


def api_here(folder, key_digest=None):
    return TestClient(app_here(folder, key_digest), URL, raise_server_exceptions=False)


def served_here(folder):
    return openai.OpenAI(base_url=f"{URL}/v1", api_key="none", http_client=api_here(folder), max_retries=0)


def pictures_in(reply):
    return [opened(base64.b64decode(item.b64_json)) for item in reply.data]
