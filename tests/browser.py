"""The API on a real port, without Ray, and Chromium."""

import asyncio
import contextlib
import shutil
import socket
import threading

import uvicorn
from playwright.sync_api import sync_playwright


class Unreliable:
    """Wraps an app. `faults[path]` is "hang" (until it is removed), "cut" or "proxy error"."""

    def __init__(self, app):
        self.app, self.faults = app, {}

    async def __call__(self, scope, receive, send):
        async def send_half(message):
            if message["type"] != "http.response.body":
                return await send(message)
            await send(message | {"body": message["body"][: len(message["body"]) // 2], "more_body": True})
            raise ConnectionAbortedError  # Uvicorn then closes the socket.

        if self.faults.get(scope["path"]) == "proxy error":
            await send({"type": "http.response.start", "status": 502})
            return await send({"type": "http.response.body", "body": b"<h1>Bad gateway</h1>"})
        while self.faults.get(scope["path"]) == "hang":
            await asyncio.sleep(0.02)
        return await self.app(scope, receive, send_half if self.faults.get(scope["path"]) == "cut" else send)


@contextlib.contextmanager
def listening(app):
    """Yields its URL."""
    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", log_config=None, timeout_graceful_shutdown=1))
    with socket.create_server(("127.0.0.1", 0)) as port:
        thread = threading.Thread(target=server.run, args=([port],))
        thread.start()
        try:
            yield f"http://127.0.0.1:{port.getsockname()[1]}/"
        finally:
            server.should_exit = True
            thread.join()


@contextlib.contextmanager
def chromium():
    """It can resolve no name, so it reaches loopback and nothing else."""
    arguments = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=arguments)
