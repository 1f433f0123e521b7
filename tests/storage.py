"""An S3 server on loopback."""

import contextlib
import subprocess
import sys

import fsspec

from tests.processes import free_port, is_listening, wait_until


@contextlib.contextmanager
def s3_server():
    """Gives the environment that points every AWS client at it, and at nothing else."""
    port = free_port()
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    server = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_until(lambda: is_listening(port), server)
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "NO_PROXY": "127.0.0.1",
            "no_proxy": "127.0.0.1",
        }
    finally:
        server.terminate()
        server.wait(60)


def new_bucket(name):
    fsspec.filesystem("s3").mkdir(name)
    return f"s3://{name}"
