"""Commands in processes of their own."""

import contextlib
import ipaddress
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil

from tests.training import SMALL_WORDS

ROOT = Path(__file__).parents[1]
RAY = str(Path(sys.executable).with_name("ray"))


def start(*words, **environment):
    command = [sys.executable, "-m", "raygan", *map(str, words)]
    environment = os.environ | environment
    return psutil.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def start_training(store, out, *words, **environment):
    return start(
        "train",
        "dm-manigan",
        "--data",
        store.path,
        "--out",
        out,
        "--size",
        "tiny",
        *SMALL_WORDS,
        *words,
        **environment,
    )


def wait_until(condition, process, seconds=300):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, process.communicate()
        assert time.monotonic() < deadline
        time.sleep(0.1)


def addresses_in_use(process):
    addresses = set()
    with contextlib.suppress(psutil.Error):
        for member in [process, *process.children(recursive=True)]:
            for connection in member.net_connections():
                if connection.status != psutil.CONN_CLOSE:
                    addresses |= {
                        ipaddress.ip_address(end.ip) for end in (connection.laddr, connection.raddr) if end
                    }
    return {getattr(address, "ipv4_mapped", None) or address for address in addresses}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]
