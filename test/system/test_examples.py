"""The echo server and client, joined by memif."""

import re
import subprocess
import uuid
from pathlib import Path

import pytest

DEADLINE_S = 60
SOURCES = Path(__file__).parents[2] / "app/examples"


class Echo:
    """A running echo server."""

    def __init__(self, build_dir):
        self.programs = Path(build_dir) / "app/examples"
        self.device = f"net_memif0,socket=weft-echo-{uuid.uuid4().hex},role="
        self.server = subprocess.Popen(
            [self.programs / "echo-server", self.device + "server", "198.18.0.2/24", "7"],
            stderr=subprocess.PIPE, text=True)

    def client(self, *messages, server="198.18.0.2:7"):
        return subprocess.run(
            [self.programs / "echo-client", self.device + "client", "198.18.0.1/24", server,
             *messages], capture_output=True, text=True, timeout=DEADLINE_S)

    def stop(self):
        self.server.terminate()
        complaints = self.server.communicate(timeout=DEADLINE_S)[1]
        return self.server.returncode, complaints


@pytest.fixture
def echo(build_dir):
    echo = Echo(build_dir)
    try:
        assert "listening on port 7" in echo.server.stderr.readline()
        yield echo
    finally:
        echo.server.kill()
        echo.server.wait()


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


def test_server_serves_one_client_after_another(echo):
    assert [echo.client(word).stdout for word in ("one", "two")] == ["one\n", "two\n"]


def test_client_says_what_is_wrong_with_an_address(echo):
    client = echo.client("hello", server="nowhere")
    assert (client.returncode, client.stdout) == (1, "")
    assert "nowhere" in client.stderr


def test_client_fits_in_40_lines_of_code():
    code = re.sub(r"/\*.*?\*/", "", (SOURCES / "echo_client.c").read_text(), flags=re.DOTALL)
    assert len([line for line in code.splitlines() if line.strip()]) <= 40
