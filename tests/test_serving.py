"""A real Ray Serve on loopback, through the openai client."""

import contextlib
import json
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import psutil
import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import raygan
from tests.pictures import largest_difference, noise_picture, saved
from tests.processes import addresses_in_use, free_port, is_listening, start, wait_until
from tests.serving import pictures_in

KEY = "open sesame"
PHOTO = noise_picture(90, 50)


@pytest.fixture(scope="module")
def server(finished_run, tmp_path_factory):
    port, logs = free_port(), tmp_path_factory.mktemp("logs")
    options = ["--port", port, "--device", "cpu", "--access-log", logs]
    process = start("serve", finished_run.folder, *options, RAYGAN_API_KEY=KEY)
    try:
        assert "until Ctrl-C" in process.stdout.readline(), process.communicate()
        process.port, process.url, process.logs = port, f"http://127.0.0.1:{port}", logs
        yield process
    finally:
        if process.poll() is None:
            process.terminate()
        process.communicate(timeout=120)


@pytest.fixture
def client(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key=KEY, max_retries=0, timeout=200)


def replicas(server, name):
    found = []
    for member in server.children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if f"ServeReplica:default:{name}" in " ".join(member.cmdline()):
                found.append(member)
    return found


def begin_request(server, length):
    """A connection on which the server has asked for the body."""
    connection = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    connection.sendall(
        f"POST /v1/images/generations HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer {KEY}\r\n"
        f"Content-Length: {length}\r\nExpect: 100-continue\r\n\r\n".encode()
    )
    assert connection.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    return connection


def test_it_stays_on_loopback_and_wants_its_key(server, client):
    addresses = addresses_in_use(server)
    assert addresses
    assert all(address.is_loopback for address in addresses), addresses
    with pytest.raises(openai.AuthenticationError):
        client.with_options(api_key="wrong").images.generate(prompt="a bird")


def test_pictures_are_pythons_under_load_among_bad_requests_and_past_a_killed_replica(
    server, client, finished_run
):
    model = raygan.load(finished_run.folder)

    def ask(number):
        caption, seed = "a red bird " * (1 + number % 5), {"seed": number}
        if number == 40:
            replicas(server, "Generator")[0].kill()
        if number % 10 == 9:
            with pytest.raises(openai.BadRequestError, match="cut short"):
                client.images.edit(image=saved(PHOTO)[:300], prompt=caption)
            return 0
        if number % 2:
            (served,) = pictures_in(client.images.edit(image=saved(PHOTO), prompt=caption, extra_body=seed))
            return largest_difference(served, model.edit(PHOTO, caption, number))
        (served,) = pictures_in(client.images.generate(prompt=caption, extra_body=seed))
        return largest_difference(served, model.generate(caption, number)[0])

    with ThreadPoolExecutor(16) as pool:
        assert max(pool.map(ask, range(100))) <= 1


def test_overload_is_told_when_to_come_back(server, client):
    def ask(_):
        try:
            client.images.generate(prompt="a bird")
        except openai.RateLimitError as error:
            refusals.append(error)

    (replica,), refusals = replicas(server, "Generator"), []
    replica.send_signal(signal.SIGSTOP)
    with ThreadPoolExecutor(100) as pool:
        try:
            answers = pool.map(ask, range(100))
            deadline = time.monotonic() + 60
            while not refusals and time.monotonic() < deadline:
                time.sleep(0.05)
        finally:
            replica.send_signal(signal.SIGCONT)
        list(answers)
    assert 0 < len(refusals) < 100
    assert {(error.response.headers["retry-after"], error.code) for error in refusals} == {
        ("2", "rate_limit_exceeded")
    }


def test_stalled_requests_make_way_for_others(server, client):
    patient = client.with_options(timeout=15, max_retries=3)  # Each try ends before the stalls time out.
    with contextlib.ExitStack() as stack:
        for number in range(300):
            stack.enter_context(begin_request(server, 100))
            if number % 50 == 49:
                assert patient.images.generate(prompt="a bird").data


def test_the_editor_gives_a_large_photos_memory_back(server, client):
    (editor,) = replicas(server, "Editor")
    before, photo = editor.memory_info().rss, saved(Image.new("RGB", (5000, 4000)), "JPEG")
    client.images.edit(image=photo, prompt="a bird", output_format="jpeg")
    wait_until(lambda: editor.memory_info().rss < before + 200e6, server, seconds=60)


def test_the_page_and_the_health_check_need_no_key_and_the_metrics_do(server):
    with httpx2.Client(base_url=server.url, trust_env=False) as http:
        paths = ("/", "/studio/main.js", "/-/healthz", "/metrics")
        assert [http.get(path).status_code for path in paths] == [200, 200, 200, 401]


def test_the_metrics_count_requests_latency_batches_and_queues(server, client):
    def has_all():
        text = httpx2.get(
            f"{server.url}/metrics", headers=client.auth_headers, trust_env=False, timeout=60
        ).text
        return {
            sample.name for family in text_string_to_metric_families(text) for sample in family.samples
        } >= {
            "ray_serve_num_http_requests_total",
            "ray_serve_http_request_latency_ms_bucket",
            "ray_serve_actual_batch_size_bucket",
            "ray_serve_deployment_queued_queries",
        }

    client.images.generate(prompt="a bird")
    wait_until(has_all, server, seconds=120)


def test_the_access_log_has_requests_and_no_captions(server, client):
    def log():
        return "".join(file.read_text() for file in server.logs.iterdir())

    client.images.generate(prompt="a secret bird")
    with pytest.raises(openai.BadRequestError, match="secret"):
        client.images.generate(prompt="secret")
    wait_until(lambda: "POST /v1/images/generations 400" in log(), server, seconds=60)
    messages = [json.loads(line)["message"] for line in log().splitlines()]
    assert any(message.startswith("POST /v1/images/generations 200") for message in messages)
    assert "secret" not in log()
    assert KEY not in log()


def test_sigterm_closes_the_port_and_finishes_the_requests_in_flight(server):
    """It ends the server, so it comes last."""
    body = b'{"prompt": "a bird"}'
    with begin_request(server, len(body)) as connection:
        server.terminate()
        wait_until(lambda: not is_listening(server.port), server)
        connection.sendall(body)
        reply = connection.makefile("rb").read()
    assert reply.startswith(b"HTTP/1.1 200")
    assert b'"unknown_words": []}' in reply
    assert server.wait(120) == 0
