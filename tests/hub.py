"""A Hugging Face Hub on loopback, which serves files to the real client."""

import contextlib
import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import unquote

from huggingface_hub import constants

TOKEN = "hf_testing"


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.revisions, self.commits, self.private, self.asked = {}, {}, set(), []

    def upload(self, repository, folder, revision="main"):
        files = {
            file.relative_to(folder).as_posix(): file.read_bytes()
            for file in folder.rglob("*")
            if file.is_file()
        }
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit] = files
        self.revisions.setdefault(repository, {}).update({revision: commit, commit: commit})


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.asked.append((self.command, self.path))
        found = re.fullmatch(r"/([^/]+/[^/]+)/resolve/([^/]+)/(.+)", self.path)
        repository, revision, name = map(unquote, found.groups()) if found else (None,) * 3
        is_signed_in = self.headers.get("Authorization") == f"Bearer {TOKEN}"
        if repository not in hub.revisions or (repository in hub.private and not is_signed_in):
            self._answer(401, {"X-Error-Code": "RepoNotFound"})
        elif not (commit := hub.revisions[repository].get(revision)):
            self._answer(404, {"X-Error-Code": "RevisionNotFound"})
        elif (content := hub.commits[commit].get(name)) is None:
            self._answer(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            self._answer(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(content).hexdigest()}, content)

    do_HEAD = do_GET  # noqa: N815

    def _answer(self, status, headers, content=b""):
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def hub_server(home):
    """Points this process's client at it, and at nothing else. The client reads these variables at import."""
    with Hub() as hub:
        endpoint = f"http://127.0.0.1:{hub.server_port}"
        threading.Thread(target=hub.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        with mock.patch.multiple(
            constants,
            ENDPOINT=endpoint,
            HUGGINGFACE_CO_URL_TEMPLATE=endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            HF_HUB_CACHE=str(home / "hub"),
            HF_TOKEN_PATH=str(home / "token"),
            HF_HUB_OFFLINE=False,
            HF_HUB_DISABLE_TELEMETRY=True,
        ):
            yield hub
        hub.shutdown()
