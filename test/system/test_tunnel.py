"""tcp_in and tcp_out, mostly through the two tunnel recipes."""

import contextlib
import json
import os
import re
import resource
import shutil
import socket
import struct
import subprocess
import termios
import threading
import time

import pytest

from harness import (CONFIG, DEADLINE_SECONDS, KIB, MIB, digest, plan, random_bytes, rings, send,
                     stage, wait_for_size, wait_until, write)
from network import run

DATA = random_bytes(4 * MIB)
LOOPBACK = "127.0.0.1"
REPLY = stage("reply")


def free_port():
    with socket.create_server((LOOPBACK, 0)) as probe:
        return probe.getsockname()[1]


def read_all(connection):
    return b"".join(iter(lambda: connection.recv(MIB), b""))


def reset(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    connection.close()


def fill(connection):
    """Sends until nothing more is taken for a while. Returns how much that was."""
    sent = 0
    connection.settimeout(0.5)
    with contextlib.suppress(TimeoutError):
        while True:
            sent += connection.send(DATA)
    connection.settimeout(DEADLINE_SECONDS)
    return sent


class Tunnel:
    """Both recipes on loopback, with a key, in front of a listener of the test's."""

    def __init__(self, weft, port, key, sockets, target=None, **settings):
        self.sockets = sockets
        self.server = sockets.enter_context(socket.create_server((LOOPBACK, 0), backlog=4096))
        self.server.settimeout(DEADLINE_SECONDS)
        common = {"key_file": key, "timeout": "60s", "stop_timeout": "200ms"}
        self.far = weft.start(CONFIG / "tunnel-recv.json", settings={
            "port": port, "target": target or f"localhost:{self.server.getsockname()[1]}",
            **common})
        self.far.wait_until_running()
        self.port = free_port()
        self.near = weft.start(CONFIG / "tunnel-send.json", settings={
            "listen": self.port, "to": f"{LOOPBACK}:{port}", **common, **settings})
        self.near.await_log("listening on")

    def dial(self):
        return self.sockets.enter_context(
            socket.create_connection((LOOPBACK, self.port), DEADLINE_SECONDS))

    def accept(self):
        connection = self.sockets.enter_context(self.server.accept()[0])
        connection.settimeout(DEADLINE_SECONDS)
        return connection

    def pair(self, swapped=False):
        ends = self.dial(), self.accept()
        return ends[::-1] if swapped else ends

    def stop(self):
        for process in self.near, self.far:
            process.popen.terminate()
            process.expect(0)


@pytest.fixture
def key(build_dir, tmp_path):
    run(build_dir / "app/ctl/weft-ctl", "keygen", tmp_path / "key")
    return tmp_path / "key"


@pytest.fixture
def make_tunnel(weft, port, key):
    with contextlib.ExitStack() as sockets:
        yield lambda **settings: Tunnel(weft, port, key, sockets, **settings)


@pytest.fixture
def tunnel(make_tunnel):
    return make_tunnel()


either_way = pytest.mark.parametrize("swapped", [False, True], ids=["client", "server"])


def test_curl_and_redis_cli_work_over_a_lossy_path(lossy_path, weft, key, tmp_path):
    near, far = lossy_path.near, lossy_path.far
    for program in "busybox", "curl", "redis-cli":
        shutil.which(program) or pytest.skip(f"this test needs {program}")
    # The server's package would start a service. This one program is all of Redis's.
    (tmp_path / "redis-server").symlink_to(shutil.which("redis-check-rdb"))
    (tmp_path / "file").write_bytes(DATA)
    servers = {80: ["busybox", "httpd", "-f"], 6379: ["./redis-server", "--save", ""]}
    with contextlib.ExitStack() as stack:
        for target, command in servers.items():
            stack.callback(stack.enter_context(subprocess.Popen(
                [*far.prefix, *command], cwd=tmp_path, stdout=subprocess.DEVNULL)).kill)
            wait_until(lambda: run(*far.prefix, "ss", "-Htln", f"sport = {target}"), "it listens")
            weft.start(CONFIG / "tunnel-recv.json", prefix=far.prefix, settings={
                "address": far.address, "port": target, "target": target, "key_file": key})
            weft.start(CONFIG / "tunnel-send.json", prefix=near.prefix, settings={
                "to": f"{far.address}:{target}", "listen": target, "key_file": key,
                "timeout": "60s"}).await_log("listening on")
        run(*near.prefix, "curl", "-fsS", "--noproxy", "*", "-o", tmp_path / "copy",
            f"http://{LOOPBACK}/file")
        assert digest((tmp_path / "copy").read_bytes()) == digest(DATA)
        assert "replies: 20000" in run(*near.prefix, "redis-cli", "--pipe",
                                       input="INCR count\r\n" * 20000)
        assert run(*near.prefix, "redis-cli", "GET", "count") == "20000\n"


@either_way
def test_one_direction_goes_on_after_the_other_has_ended(tunnel, swapped):
    first, second = tunnel.pair(swapped)
    first.sendall(b"request")
    first.shutdown(socket.SHUT_WR)
    assert read_all(second) == b"request"
    sender = threading.Thread(target=lambda: (second.sendall(DATA), second.close()))
    sender.start()
    assert digest(read_all(first)) == digest(DATA)
    sender.join()
    tunnel.stop()
    assert tunnel.near.counters(0, 0)["resets"] == tunnel.far.counters(0, 1)["resets"] == 0


@either_way
def test_a_reset_is_passed_on_after_a_short_last_message(tunnel, swapped):
    first, second = tunnel.pair(swapped)
    second.sendall(b"?")
    assert first.recv(1) == b"?"
    first.sendall(b"last words")
    reset(first)
    assert second.recv(100) == b"last words"
    with pytest.raises(ConnectionResetError):
        second.recv(1)
    tunnel.stop()
    assert "Connection reset by peer" in tunnel.near.log


@either_way
def test_a_writer_learns_that_its_reader_has_closed(tunnel, swapped):
    first, second = tunnel.pair(swapped)
    first.close()
    with pytest.raises(ConnectionError):
        while True:
            second.sendall(DATA)


def test_a_target_that_refuses_resets_the_client_and_is_named_even_in_a_busy_log(tunnel):
    for _ in range(110):
        tunnel.pair()
    tunnel.server.close()
    with pytest.raises(ConnectionResetError):
        tunnel.dial().recv(1)
    for process in tunnel.near, tunnel.far:
        process.await_log("cannot connect: Connection refused")
    tunnel.stop()


@pytest.mark.parametrize("end", ["near", "far"])
@pytest.mark.parametrize("ending", ["terminate", "kill"])
def test_a_tunnel_that_ends_never_looks_like_the_end_of_a_stream(tunnel, end, ending):
    ends = tunnel.pair(end == "far")
    ends[1].sendall(b"?")
    assert ends[0].recv(1) == b"?"
    getattr(getattr(tunnel, end).popen, ending)()
    for connection in ends if ending == "terminate" else ends[:1]:
        with pytest.raises(ConnectionResetError):
            connection.recv(1)


@either_way
def test_a_stalled_connection_holds_its_sender_and_no_other(tunnel, swapped):
    first, second = tunnel.pair(swapped)
    sent = fill(first)
    assert sent < 100 * MIB
    other, others_peer = tunnel.pair(swapped)
    threading.Thread(target=lambda: (other.sendall(DATA), other.close())).start()
    assert digest(read_all(others_peer)) == digest(DATA)
    first.shutdown(socket.SHUT_WR)
    assert len(read_all(second)) == sent


def test_a_stalled_log_stalls_no_connection(weft, tmp_path):
    port = free_port()
    echo = plan([stage("tcp_in", listen=str(port)), REPLY])
    (tmp_path / "echo.json").write_text(json.dumps(echo))
    terminal, log = os.openpty()
    with subprocess.Popen([weft.program, tmp_path / "echo.json"], stderr=log) as process:
        try:
            assert b"listening" in os.read(terminal, 1000)
            termios.tcflow(log, termios.TCOOFF)
            for _ in range(3):
                with socket.create_connection((LOOPBACK, port), DEADLINE_SECONDS) as client:
                    client.sendall(b"?")
                    assert client.recv(1) == b"?"
        finally:
            process.kill()
            os.close(terminal)
            os.close(log)


def test_a_command_may_end_its_answer_before_its_client_ends_the_request(weft, tmp_path):
    port = free_port()
    command = stage("run", command=["sh", "-c", "echo all; exec >&-; cat >got"])
    weft.start(plan([stage("tcp_in", listen=str(port)), send(timeout="60s"), REPLY],
                    [stage("recv", link="b", port=7400, timeout="60s"), command, REPLY],
                    links=rings())).await_log("listening on")
    with socket.create_connection((LOOPBACK, port), DEADLINE_SECONDS) as client:
        assert read_all(client) == b"all\n"
        client.sendall(b"later")
        wait_for_size(tmp_path / "got", 5)


def test_connections_beyond_the_limit_wait_their_turn(make_tunnel):
    tunnel = make_tunnel(max_connections=1)
    first = tunnel.pair()
    tunnel.near.await_log("connection from")
    tunnel.dial().sendall(b"second")
    time.sleep(0.1)
    assert tunnel.near.log.count("connection from") == 1
    for end in first:
        end.close()
    assert tunnel.accept().recv(10) == b"second"


def test_ten_thousand_connections_take_bounded_memory_and_a_bounded_log(weft, make_tunnel,
                                                                        sanitized):
    count = 1000 if sanitized else 10000
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if most < count + 100:
        pytest.skip(f"this test needs {count + 100} descriptors")
    echo_port = free_port()
    weft.start(plan([stage("tcp_in", listen=str(echo_port)), REPLY])).await_log("listening on")
    tunnel = make_tunnel(target=echo_port)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    clients = [tunnel.dial() for _ in range(count)]
    for number, client in enumerate(clients):
        client.sendall(b"%d" % number)
    assert all(client.recv(10) == b"%d" % number for number, client in enumerate(clients))
    for process in () if sanitized else (tunnel.near, tunnel.far):
        assert process.peak_memory_bytes() < 30 * KIB * count
    tunnel.stop()
    assert tunnel.near.counters(0, 0)["connections"] == count
    assert tunnel.near.log.count("\n") < count / 2
    assert re.search(r"\d+ more connects and closes were not logged", tunnel.near.log)


@pytest.mark.parametrize("recipe", ["send", "recv"])
def test_the_recipes_need_a_key_and_listen_on_loopback(weft, recipe):
    path = CONFIG / f"tunnel-{recipe}.json"
    target = {"target": 1} if recipe == "recv" else {}
    weft.start(path, settings=target).expect(2, "key_file", '"none"')
    shown = run(weft.program, "--check", path, "--set=key_file=none",
                *[f"--set={name}=1" for name in target])
    assert re.search(r"(address|listen)[= ]127\.0\.0\.1", shown)


@pytest.mark.parametrize("stages, words", [
    ([stage("tcp_in", listen="1"), send()], 'expected a "reply" after it'),
    ([stage("generate"), stage("tcp_out", to="1")], 'expected a "reply" after it'),
    ([stage("read", path="-", format="lines"), stage("tcp_out", to="1"), write()],
     '"tcp_out" cannot take lines'),
    *(([stage("tcp_in", listen=text), REPLY], "expected a port, host:port")
      for text in ("host", ":80", "::1:80", "[::1]", "host:0", "host:65536", "http://host:80")),
])
def test_a_mistake_is_named(weft, stages, words):
    weft.start(plan(stages, links=rings())).expect(2, words)


@pytest.mark.threads
def test_a_tunnel_crosses_a_dpdk_link_and_a_relay_to_a_command(weft):
    port = free_port()
    links = {**rings(impair={"loss": 0.01}), **rings("c", "d", 1)}
    process = weft.start(plan(
        [stage("tcp_in", listen=str(port)), send(timeout="60s"), REPLY],
        [stage("recv", link="b", port=7400, timeout="60s"),
         send(link="c", to="198.18.1.2:7400", timeout="60s"), REPLY],
        [stage("recv", link="d", port=7400, timeout="60s"), stage("run", command=["cat"]), REPLY],
        links=links))
    process.await_log("listening on")
    with socket.create_connection((LOOPBACK, port), DEADLINE_SECONDS) as client:
        threading.Thread(
            target=lambda: (client.sendall(DATA), client.shutdown(socket.SHUT_WR))).start()
        assert digest(read_all(client)) == digest(DATA)
    process.popen.terminate()
    process.expect(0)
