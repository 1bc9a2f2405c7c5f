"""The echo server and client, joined by memif or by sockets on loopback."""

import json
import os
import random
import re
import select
import subprocess
import uuid
from pathlib import Path

import pytest

from harness import wait_until

DEADLINE_S = 60
SOURCES = Path(__file__).parents[2] / "app/examples"


class Echo:
    """A running echo server."""

    def __init__(self, build_dir, link):
        self.programs = build_dir / "app/examples"
        self.device = f"net_memif0,socket=weft-echo-{uuid.uuid4().hex},role="
        server_link, self.client_link = {
            "memif": ([self.device + "server", "198.18.0.2/24", "7"],
                      [self.device + "client", "198.18.0.1/24"]),
            "socket": (["socket", "127.0.0.1", "0"], ["socket", "127.0.0.1"]),
        }[link]
        self.host = server_link[1].partition("/")[0]
        self.server = subprocess.Popen([self.programs / "echo-server", *server_link],
                                       stderr=subprocess.PIPE, text=True)

    def wait_until_listening(self):
        line = self.server.stderr.readline()
        assert "listening on port" in line
        self.port = int(line.split()[-1])

    def client(self, *messages, server=None):
        return subprocess.run(
            [self.programs / "echo-client", *self.client_link, server or f"{self.host}:{self.port}",
             *messages], capture_output=True, text=True, timeout=DEADLINE_S)

    def stop(self):
        self.server.terminate()
        complaints = self.server.communicate(timeout=DEADLINE_S)[1]
        return self.server.returncode, complaints


@pytest.fixture
def echo(build_dir, request):
    echo = Echo(build_dir, getattr(request, "param", "memif"))
    try:
        echo.wait_until_listening()
        yield echo
    finally:
        echo.server.kill()
        echo.server.wait()


@pytest.mark.parametrize("echo", ["memif", "socket"], indirect=True)
@pytest.mark.parametrize("messages", [
    [],
    ["hello", "", "wörld"],
    [str(number) for number in range(5000)],
    [letter * 120_000 for letter in "abcdefghijkl"],
], ids=["none", "few", "many", "long"])
def test_messages_come_back_in_order_and_both_sides_close_cleanly(echo, messages):
    client = echo.client(*messages)
    assert (client.returncode, client.stderr) == (0, "")
    assert client.stdout.splitlines() == messages
    assert echo.stop() == (0, "")


def feed_until_it_stalls(pipe):
    """Returns what was written. A stall that is only a pause makes the test weaker, not wrong."""
    blocks = random.Random(1)
    written = bytearray()
    os.set_blocking(pipe.fileno(), False)
    while select.select([], [pipe], [], 0.5)[1]:
        block = blocks.randbytes(65536)
        written += block[:os.write(pipe.fileno(), block)]
        assert len(written) < 512 << 20, "the server takes more than it can send back"
    return written


def test_server_holds_back_a_client_that_does_not_read_and_loses_nothing(echo, build_dir, tmp_path):
    pipeline = tmp_path / "client.json"
    pipeline.write_text(json.dumps({
        "links": {"a": {"driver": "ethdev", "device": echo.device + "client",
                        "address": "198.18.0.1/24"}},
        "pipelines": [{"name": "client", "stages": [
            {"type": "read", "path": "-"},
            {"type": "send", "link": "a", "to": "198.18.0.2:7"},
            {"type": "write", "path": "-"}]}],
    }))
    with subprocess.Popen([build_dir / "app/weft/weft", pipeline],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        try:
            os.write(client.stdin.fileno(), b"!")
            assert os.read(client.stdout.fileno(), 1) == b"!"
            written = feed_until_it_stalls(client.stdin)
            intact = client.communicate(timeout=DEADLINE_S)[0] == written
        finally:
            client.kill()
    assert client.returncode == 0 and intact
    assert echo.stop() == (0, "")


def test_server_serves_one_client_after_another(echo):
    assert [echo.client(word).stdout for word in ("one", "two")] == ["one\n", "two\n"]


@pytest.mark.parametrize("echo", ["memif", "socket"], indirect=True)
def test_idle_server_sleeps(echo):
    assert echo.client("hello").stdout == "hello\n"
    stat = Path(f"/proc/{echo.server.pid}/stat")
    wait_until(lambda: stat.read_text().rpartition(") ")[2].startswith("S"), "the server sleeps")


def test_client_says_what_is_wrong_with_an_address(echo):
    client = echo.client("hello", server="nowhere")
    assert (client.returncode, client.stdout) == (1, "")
    assert "nowhere" in client.stderr


def test_client_fits_in_40_lines_of_code():
    code = re.sub(r"/\*.*?\*/", "", (SOURCES / "echo_client.c").read_text(), flags=re.DOTALL)
    assert len([line for line in code.splitlines() if line.strip()]) <= 40
