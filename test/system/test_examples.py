"""The example programs, joined by memif or by sockets on loopback."""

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


def test_application_that_starts_the_eal_uses_its_own_port_and_lcore(echo):
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    application = subprocess.run(
        [echo.programs / "own-eal", "--lcores", f"(0,5)@({cpus})", "--no-huge", "-m", "256",
         "--no-pci", "--no-shconf", "--no-telemetry", "--vdev", echo.device + "client",
         "--", "198.18.0.1/24", "198.18.0.2:7"], capture_output=True, text=True, timeout=DEADLINE_S)
    assert application.returncode == 0, application.stderr
    assert "100 echoes on lcore 5," in application.stdout
    assert echo.stop() == (0, "")


class Store:
    """A running key-value server. Its ports are fixed, so on sockets it has its own address."""

    PORT = 17400
    SHARDS = 3

    def __init__(self, build_dir, link):
        self.programs = build_dir / "app/examples"
        device = f"net_memif0,socket=weft-kv-{uuid.uuid4().hex},role="
        self.host = "127.{}.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 3))
        server_link, self.client_link = {
            "memif": ([device + "server", "198.18.0.2/24"],
                      [device + "client", "198.18.0.1/24", "198.18.0.2"]),
            "socket": (["socket", self.host], ["socket", "127.0.0.1", self.host]),
        }[link]
        self.server = subprocess.Popen(
            [self.programs / "kv-server", *server_link, str(self.PORT), str(self.SHARDS)],
            stderr=subprocess.PIPE, text=True)

    def client(self, *words, port=PORT):
        done = subprocess.run([self.programs / "kv-client", *self.client_link, str(port), *words],
                              capture_output=True, text=True, timeout=DEADLINE_S)
        return done.returncode, done.stdout.splitlines(), done.stderr

    def stop(self):
        """Returns how many keys each shard held."""
        self.server.terminate()
        said = self.server.communicate(timeout=DEADLINE_S)[1]
        assert self.server.returncode == 0, said
        return [int(count) for count in re.findall(r"held (\d+) keys", said)]


@pytest.fixture
def store(build_dir, request):
    store = Store(build_dir, getattr(request, "param", "socket"))
    try:
        assert "listening on ports" in store.server.stderr.readline()
        yield store
    finally:
        store.server.kill()
        store.server.wait()


@pytest.mark.parametrize("store", ["memif", "socket"], indirect=True)
def test_store_spreads_keys_over_its_shards_and_keeps_them_for_the_next_client(store):
    values = {f"key {n}": f"välue {n}" for n in range(60)} | {"": "", "long": "x" * 65_530}
    sets = [word for key, value in values.items() for word in ("set", key, value)]
    gets = [word for key in values for word in ("get", key)]
    assert store.client(*sets) == (0, [], "")
    assert store.client(*gets) == (0, list(values.values()), "")
    held = store.stop()
    assert len(held) == Store.SHARDS and sum(held) == len(values) and min(held) >= 10


def test_store_replaces_and_deletes_and_names_a_missing_key(store):
    assert store.client(*"set a 1 set a 22 get a delete a get a set b 3 get b".split()) == (
        1, ["22", "3"], "kv-client: a: no such key\n")
    assert sum(store.stop()) == 1


@pytest.mark.parametrize("mistake, complaint", [
    (["set", "b"], "expected get KEY, set KEY VALUE or delete KEY at 'set'"),
    (["fetch", "b"], "at 'fetch'"),
    (["set", "long", "x" * 65_531], "65534 bytes"),
], ids=["no value", "unknown", "too long"])
def test_store_client_does_nothing_if_a_command_is_wrong(store, mistake, complaint):
    status, _, said = store.client("set", "a", "1", *mistake)
    assert status == 2 and complaint in said
    assert sum(store.stop()) == 0


def test_store_refuses_what_is_not_a_request_or_not_for_that_shard_and_carries_on(store):
    stranger = subprocess.run(
        [store.programs / "echo-client", "socket", "127.0.0.1", f"{store.host}:{Store.PORT}", "hi"],
        capture_output=True, text=True, timeout=DEADLINE_S)
    assert stranger.returncode == 1 and "a request has no key" in stranger.stderr
    status, _, said = store.client("set", "a", "1", port=Store.PORT + 1)
    assert status == 1 and "belongs to another shard" in said
    assert store.client("set", "a", "2", "get", "a") == (0, ["2"], "")
