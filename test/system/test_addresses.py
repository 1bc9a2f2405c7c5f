"""How weft finds its peer: lists, names and link-local addresses; and how long it waits."""

import functools
import json
import signal
import socket
import subprocess

import pytest

from harness import (CONFIG, DEADLINE_SECONDS, KIB, REQUIRED_SETTINGS, SOCKETS, digest,
                     numbered_lines, plan, random_bytes, read, recv, rings, send, stage,
                     wait_for_size, wait_until, write)
from network import write_hosts

DATA = random_bytes(256 * KIB)
PORT = 7400
SOCKET = {"driver": "socket"}
AF_PACKET = {"driver": "ethdev", "device": "net_af_packet0,iface=eth0"}
NETWORK_RECIPES = sorted(path.name for path in CONFIG.glob("*.json")
                         if "${timeout" in path.read_text() and "memif" not in path.name)


def check(weft, pipelines, **settings):
    """The plan, or the error."""
    if isinstance(pipelines, dict):
        (weft.directory / "p.json").write_text(json.dumps(pipelines))
        pipelines = "p.json"
    result = subprocess.run(
        [weft.program, "--check", pipelines, *(f"--set={k}={v}" for k, v in settings.items())],
        cwd=weft.directory, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
    return result.stdout + result.stderr


def start_receiver(weft, host, link=SOCKET, sink=write(), **keys):
    process = weft.start(plan([recv(**keys), sink], links={"b": link}), prefix=host.prefix)
    process.wait_until_running()
    return process


def copy(weft, receiver, to, prefix, link=SOCKET):
    (weft.directory / "in").write_bytes(DATA)
    sender = weft.run(plan([read(path="in"), send(to=to, timeout="30s")], links={"a": link}),
                      prefix=prefix)
    receiver.expect(0)
    assert digest((weft.directory / "out").read_bytes()) == digest(DATA)
    return sender


@pytest.mark.parametrize("to, words", [
    (["198.18.0.2:7400", "198.18.0.3:7400"], "to=198.18.0.2:7400,198.18.0.3:7400"),
    ("198.18.0.2:7400, name:7400", "to=198.18.0.2:7400, name:7400"),
    (["198.18.0.2:7400", "198.18.0.3"], 'stages[1].to: expected a host and a port'),
    ("198.18.0.2:7400,198.19.0.2:7400", '"198.19.0.2:7400" is outside that subnet'),
    ([], "stages[1].to: expected a string, or one or more"),
    ([f"198.18.0.2:{port}" for port in range(1, 10)], "at most 8 addresses"),
    (["x" * 4000] * 2, "under 4096 bytes"),
], ids=["list", "commas", "malformed", "out of reach", "empty", "too many", "too long"])
def test_the_check_looks_at_every_address(weft, to, words):
    assert words in check(weft, plan([stage("generate"), send(to=to)], links=rings()))


@pytest.mark.parametrize("recipe", NETWORK_RECIPES)
def test_a_recipe_outlasts_an_outage_but_neither_a_connect_nor_a_stop(weft, recipe):
    key = "connect_timeout" if '"send"' in (CONFIG / recipe).read_text() else "stop_timeout"
    show = functools.partial(check, weft, CONFIG / recipe, **REQUIRED_SETTINGS.get(recipe, {}))
    assert f" timeout=45s {key}=5s" in show()
    assert f" timeout=90s {key}=90s" in show(timeout="90s")
    assert f" timeout=45s {key}=7s" in show(**{key: "7s"})


@pytest.mark.parametrize("text, value, words", [
    ("${n:-7}", "", "count=7"),
    ("${n:-7}", "3", "count=3"),
    ("1${n:-}0", "", "count=10"),
    ("${n:-${n}}", "", 'plain text after ":-"'),
    ("${n}${m:-7}", "", 'undefined variable "m"'),
])
def test_an_empty_variable_takes_its_default(weft, text, value, words):
    assert words in check(weft, plan([stage("generate", count=text), stage("discard")]), n=value)


def test_a_stopped_receiver_waits_only_its_stop_timeout(loopback, tmp_path):
    receiver = loopback.receive(write(), timeout="1h", stop_timeout="50ms")
    sender = loopback.send(read(), timeout="1h")
    sender.feed(b"begun")
    wait_for_size(tmp_path / "out.partial", 1)
    receiver.popen.terminate()
    receiver.expect(1)
    sender.expect(1)


def test_a_stopped_sender_does_not_wait_out_its_timeouts(loopback, tmp_path):
    receiver = loopback.receive(write("lines", append=True), peers=None, timeout="1h")
    senders = [loopback.send(read("lines"), timeout="1h", **keys)
               for keys in ({}, {"reconnect": True}, {"to": f"127.0.0.3:{loopback.port}"})]
    for sender in senders:
        sender.wait_until_running()
        sender.feed(b"early\n")
    wait_for_size(tmp_path / "out", 2 * len(b"early\n"))
    receiver.popen.send_signal(signal.SIGSTOP)
    for sender in senders:
        sender.feed(b"late\n")
        sender.popen.terminate()
    for sender in senders:
        sender.expect(1, "stopped with", "messages unconfirmed")


@pytest.mark.parametrize("own, listens_on", [(None, "::"), ("{near}%eth0", "{far}%eth0")],
                         ids=["any address", "bound"])
def test_sockets_talk_between_link_local_addresses(network, weft, own, listens_on):
    near, far = network.host(), network.host()
    names = {"near": near.link_local, "far": far.link_local}
    # Without a scope, the kernel would choose this interface.
    for host in near, far:
        host.ip("link add decoy type veth peer name decoy2", "link set decoy up",
                "link set decoy2 up", "route add fe80::/64 dev decoy metric 1")
    receiver = start_receiver(weft, far, {**SOCKET, "address": listens_on.format(**names)},
                              allow=near.link_local)
    copy(weft, receiver, f"[{far.link_local}%eth0]:{PORT}", near.prefix,
         {**SOCKET, "address": (own or "").format(**names)})
    assert f"[{near.link_local}%eth0]:" in receiver.log


@pytest.mark.parametrize("sender", ["socket", "DPDK"])
def test_a_socket_and_dpdk_talk_between_link_local_addresses(network, weft, sender):
    kernel, dpdk = network.host(), network.host(dpdk=True)
    link = {**AF_PACKET, "address": "fe80::99%eth0/64"}
    if sender == "socket":
        copy(weft, start_receiver(weft, dpdk, link), f"[fe80::99%eth0]:{PORT}", kernel.prefix)
    else:
        copy(weft, start_receiver(weft, kernel), f"[{kernel.link_local}%eth0]:{PORT}",
             dpdk.prefix, link)


def test_a_name_that_does_not_resolve_is_left_out_with_a_warning(network, weft, tmp_path):
    host = network.host()
    prefix = host.prefix_with_names(tmp_path, {"here": "127.0.0.1"})
    sender = copy(weft, start_receiver(weft, host), [f"gone:{PORT}", f"here:{PORT}"], prefix)
    assert 'cannot find an address for "gone"' in sender.log
    weft.start(plan([read(), send(to="gone:1,lost:1")], links={"a": SOCKET}),
               prefix=prefix).expect(1, 'stages[1].to: cannot find an address for "gone"', '"lost"')


def start_logs(weft, prefix, to=f"collector:{PORT}"):
    sink = send(to=to, reconnect=True, timeout="30s", connect_timeout="200ms")
    return weft.start(plan([read("lines"), sink], links={"a": SOCKET}), prefix=prefix,
                      stdin=subprocess.PIPE)


@pytest.mark.threads
def test_a_reconnect_follows_a_name_to_its_new_address(network, weft, tmp_path):
    near, old, new = network.host(), network.host(), network.host()
    receiver = start_receiver(weft, old, sink=write("lines", "old", append=True), peers=None)
    sender = start_logs(weft, near.prefix_with_names(tmp_path, {"collector": old.address[4]}))
    sender.feed(b"first\n")
    wait_for_size(tmp_path / "old", 1)
    write_hosts(tmp_path, {"collector": [new.address[6], new.address[4]]})
    receiver.popen.terminate()
    receiver.expect(0)
    receiver = start_receiver(weft, new, sink=write("lines", "new", append=True))
    sender.feed(b"second\n")
    sender.popen.stdin.close()
    sender.expect(0, f"now at {new.address[4]}:{PORT},[{new.address[6]}]:{PORT}")
    receiver.expect(0)
    assert (tmp_path / "new").read_bytes().endswith(b"second\n")


def test_a_reconnect_keeps_the_address_of_a_name_that_stops_resolving(network, weft, tmp_path):
    near, far, absent = network.host(), network.host(), network.host()
    names = {"collector": far.address[4], "spare": absent.address[4]}
    receiver = start_receiver(weft, far, sink=write("lines", "old", append=True), peers=None)
    sender = start_logs(weft, near.prefix_with_names(tmp_path, names),
                        f"collector:{PORT},spare:{PORT}")
    sender.feed(b"first\n")
    wait_for_size(tmp_path / "old", 1)
    write_hosts(tmp_path, {"spare": absent.address[4]})
    receiver.popen.terminate()
    receiver.expect(0)
    sender.feed(b"second\n")
    wait_until(lambda: "; trying" in sender.log, "the sender has looked the names up again")
    receiver = start_receiver(weft, far, sink=write("lines", "new", append=True))
    sender.popen.stdin.close()
    sender.expect(0)
    receiver.expect(0)
    assert (tmp_path / "new").read_bytes().endswith(b"second\n")


@pytest.mark.threads
def test_a_silent_resolver_holds_up_neither_the_lcore_nor_the_exit(network, weft, tmp_path):
    host = network.host()
    prefix = host.prefix_with_names(tmp_path, {"collector": "127.0.0.1"}, name_server="127.0.0.1")
    receiver = start_receiver(weft, host, sink=write("lines", "old", append=True), peers=None)
    with host.socket(socket.AF_INET, socket.SOCK_DGRAM) as resolver:
        resolver.bind(("127.0.0.1", 53))
        resolver.settimeout(DEADLINE_SECONDS)
        sender = start_logs(weft, prefix)
        sender.feed(b"first\n")
        wait_for_size(tmp_path / "old", 1)
        write_hosts(tmp_path, {})
        receiver.popen.terminate()
        receiver.expect(0)
        assert b"collector" in resolver.recv(512)
        # The query stays open for longer than any deadline here, and the old address still serves.
        receiver = start_receiver(weft, host, sink=write("lines", "new", append=True))
        sender.feed(numbered_lines(0, 100))
        sender.popen.stdin.close()
        sender.expect(0)
    receiver.expect(0)
    assert (tmp_path / "new").read_bytes().endswith(numbered_lines(0, 100))


def test_a_receiver_gives_up_on_a_failed_local_sender_that_lists_it_second(weft, port):
    source = stage("run", command=["false"])
    to = [f"127.0.0.2:{port}", f"127.0.0.1:{port}"]
    weft.start(plan([source, send(to=to)], [recv(port=port, peers=2), stage("discard")],
                    links=SOCKETS)).expect(1, "gave up waiting for senders")


@pytest.mark.parametrize("kind", ["socket", "DPDK"])
def test_plain_udp_reaches_a_link_local_address(network, weft, kind):
    near, far = network.host(dpdk=kind == "DPDK"), network.host()
    link = SOCKET if kind == "socket" else {**AF_PACKET, "address": "fe80::99/64"}
    with far.socket(socket.AF_INET6, socket.SOCK_DGRAM) as listener:
        listener.bind(("::", PORT))
        listener.settimeout(DEADLINE_SECONDS)
        weft.run(plan([stage("generate", count=1, size=100),
                       stage("udp_out", to=f"[{far.link_local}%eth0]:{PORT}")], links={"a": link}),
                 prefix=near.prefix)
        assert len(listener.recv(1000)) == 100
