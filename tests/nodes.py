"""A Ray cluster of several nodes on this machine. Everything stays on loopback."""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil

from raygan.cluster.connection import confining_environment
from tests.processes import RAY, ROOT, free_port, is_listening, kill_all, wait_until


class Cluster(contextlib.ExitStack):
    def __init__(self, folder):
        super().__init__()
        self._port, self.dashboard_port = free_port(), free_port()
        cache = {"HF_HOME": os.environ.get("HF_HOME", str(Path.home() / ".cache/huggingface"))}
        path = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        # So that a dead node is noticed in seconds.
        haste = {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "0"}
        self.environment = os.environ | cache | path | haste | confining_environment(folder)
        self.environment["RAY_ADDRESS"] = f"127.0.0.1:{self._port}"

    def start_head(self, *options, **environment):
        ports = [
            f"--port={self._port}",
            f"--dashboard-port={self.dashboard_port}",
            f"--ray-client-server-port={free_port()}",
        ]
        scratch = self.enter_context(
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        )  # Sockets need short paths.
        head = self._start(["--head", f"--temp-dir={scratch}", *ports, *options], environment)
        wait_until(lambda: is_listening(self._port), head)
        return head

    def add_node(self, *options, **environment):
        return self._start([f"--address=127.0.0.1:{self._port}", *options], environment)

    def _start(self, options, environment):
        # `ray stop` would end every Ray on the machine. With --block, a node is this process's children.
        ports = ["--dashboard-agent-listen-port=0", "--min-worker-port=0", "--max-worker-port=0"]
        command = [RAY, "start", "--block", "--object-store-memory=400000000", *ports, *options]
        own = {name: value for name, value in self.environment.items() if name != "RAY_ADDRESS"}
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        node = psutil.Popen(command, env=own | environment, cwd=ROOT, **quiet)
        self.callback(kill_node, node)
        return node


def kill_node(node):
    with contextlib.suppress(psutil.NoSuchProcess):
        kill_all([node, *node.children(recursive=True)])
    node.wait(60)
