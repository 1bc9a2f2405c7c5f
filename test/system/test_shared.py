"""A server that owns a port, and the processes that share it."""

import json
import os
import re
import signal
import stat
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from harness import (CONFIG, DEADLINE_SECONDS, MIB, digest, numbered_lines, plan, random_bytes,
                     read, recv, send, stage, wait_for_size, wait_until, write)

DEVICES = {"af_packet": "net_af_packet0,iface=eth0", "af_xdp": "net_af_xdp0,iface=eth0"}
DATA = random_bytes(2 * MIB)
TIMEOUT = "120s"
SOCKET = {"driver": "socket"}

on_both_devices = pytest.mark.parametrize("served", DEVICES, indirect=True)


class Served:
    """`near` has the server, and `far` the kernel's UDP. Clients have no network of their own."""

    def __init__(self, network, weft, path, device):
        self.weft = weft
        self.path = path
        self.device = device
        self.near, self.far = network.host(dpdk=True), network.host()
        self.link = {"driver": "shared", "device": path}

    def start(self, version=4, **settings):
        address = f"{self.near.address[version]}/{24 if version == 4 else 64}"
        self.server = self.weft.start(CONFIG / "serve.json", prefix=self.near.prefix, settings={
            "device": self.device, "address": address, "socket": self.path, **settings})
        self.server.await_log(f"serving {address} at {self.path}")

    def run(self, place, *stages, weft=None, link=None, **keys):
        """Starts a pipeline in a "client" or on the "far" host."""
        links = {"net": {**(self.link if place == "client" else SOCKET), **(link or {})}}
        return (weft or self.weft).start(
            plan(list(stages), links=links), stdin=subprocess.PIPE,
            prefix=self.far.prefix if place == "far" else (), **keys)

    def receive(self, place, port, sink=None, weft=None, link=None, **keys):
        return self.run(place, recv(**{"link": "net", "port": port, "timeout": TIMEOUT, **keys}),
                        sink or write(path=f"out{port}"), weft=weft, link=link)

    def send(self, place, to, source=None, weft=None, link=None, **keys):
        ((weft or self.weft).directory / "in").exists() or \
            ((weft or self.weft).directory / "in").write_bytes(DATA)
        return self.run(place, source or read(path="in"),
                        send(**{"link": "net", "to": to, "timeout": TIMEOUT, **keys}), weft=weft,
                        link=link)

    def address_of(self, place, port, version=4):
        host = (self.near if place == "client" else self.far).address[version]
        return f"{host}:{port}" if version == 4 else f"[{host}]:{port}"

    def expect_data(self, port):
        assert digest((self.weft.directory / f"out{port}").read_bytes()) == digest(DATA)


class Feed:
    """Lines from one process to another, for as long as the test likes."""

    def __init__(self, served, source, destination, port):
        self.path = served.weft.directory / f"out{port}"
        self.receiver = served.receive(destination, port, write("lines", self.path, append=True))
        self.sender = served.send(source, served.address_of(destination, port), read("lines"))
        self.count = 0
        self.pass_lines()

    def give_lines(self):
        self.sender.feed(numbered_lines(self.count, self.count + 1000))
        self.count += 1000

    def pass_lines(self):
        self.give_lines()
        wait_for_size(self.path, len(numbered_lines(0, self.count)))

    def finish(self):
        self.sender.popen.stdin.close()
        self.sender.expect(0)
        self.receiver.expect(0)
        assert self.path.read_bytes() == numbered_lines(0, self.count)


@pytest.fixture
def served(request, network, weft, socket_folder):
    return Served(network, weft, socket_folder / "nic", DEVICES[getattr(request, "param",
                                                                        "af_packet")])


def three_feeds(served):
    return [Feed(served, "client", "far", 7401), Feed(served, "far", "client", 7402),
            Feed(served, "client", "client", 7403)]


@pytest.mark.threads
@on_both_devices
@pytest.mark.parametrize("version, lcores", [(4, "0"), (6, "0,1,2")])
def test_clients_reach_a_far_host_and_each_other(served, version, lcores):
    served.start(version, lcores=lcores)
    ways = {7401: ("client", "far"), 7402: ("client", "far"), 7403: ("far", "client"),
            7404: ("far", "client"), 7405: ("client", "client")}
    processes = [served.receive("client", 7406), served.send("client", "localhost:7406")]
    for port, (source, destination) in ways.items():
        processes += [served.receive(destination, port),
                      served.send(source, served.address_of(destination, port, version))]
    for process in processes:
        process.expect(0)
    for port in *ways, 7406:
        served.expect_data(port)
    served.server.popen.terminate()
    served.server.expect(0, "datagrams for clients")
    assert not served.path.exists()


@pytest.mark.threads
@on_both_devices
@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_restart_costs_no_connection(served, how):
    served.start(lcores="0,1")
    feeds = three_feeds(served)
    for _ in range(2):
        served.server.popen.send_signal(how)
        served.server.popen.wait()
        for feed in feeds:
            feed.give_lines()
        served.start()
        for feed in feeds:
            feed.pass_lines()
    for feed in feeds:
        feed.finish()


def test_restarted_server_keeps_a_port_for_a_client_that_is_away(served):
    served.start()
    feed, doomed = Feed(served, "far", "client", 7401), Feed(served, "far", "client", 7402)
    feed.receiver.popen.send_signal(signal.SIGSTOP)
    for process in served.server, doomed.receiver:
        process.popen.kill()
        process.popen.wait()
    served.start()
    served.receive("client", 7401).expect(1, "cannot bind port 7401: Address already in use")
    successor = served.receive("client", 7402)
    served.send("client", "localhost:7402").expect(0)
    successor.expect(0)
    feed.receiver.popen.send_signal(signal.SIGCONT)
    feed.pass_lines()
    feed.finish()


@pytest.mark.threads
@on_both_devices
def test_clients_that_die_or_stall_harm_no_other(served):
    served.start()
    feeds = three_feeds(served)
    flood = stage("generate", size=1000)
    for port, how in (7411, signal.SIGKILL), (7412, signal.SIGSTOP):
        victims = [served.receive("client", port, write("bytes", f"out{port}", append=True)),
                   served.send("client", served.address_of("far", port), flood)]
        others = [served.receive("far", port, stage("discard")),
                  served.send("far", served.address_of("client", port), flood)]
        wait_for_size(served.weft.directory / f"out{port}", MIB)
        for victim in victims:
            victim.popen.send_signal(how)
        for feed in feeds:
            feed.pass_lines()
        for process in others:
            process.popen.kill()
    successor = served.receive("client", 7411)
    served.send("far", served.address_of("client", 7411)).expect(0)
    successor.expect(0)
    served.expect_data(7411)
    served.receive("client", 7412).expect(1, "Address already in use")
    for feed in feeds:
        feed.finish()


@pytest.mark.threads
def test_server_runs_pipelines_of_its_own_beside_a_client_with_several_lcores(served, weft):
    messages = {"size": 2000, "count": 200}
    source, sink = stage("generate", **messages), stage("verify", **messages)
    server = weft.start(plan(
        {"lcore": [0, 1], "stages": [stage("serve")]},
        {"lcore": 2, "stages": [recv(peers=4, timeout=TIMEOUT), sink]},
        {"lcore": 1, "stages": [source, send(link="b", to="localhost:7401", timeout=TIMEOUT)]},
        links={"b": {"driver": "ethdev", "device": served.device, "serve": served.path,
                     "address": served.near.address[4] + "/24"}}), prefix=served.near.prefix)
    server.await_log("serving")
    served.receive("client", 7400).expect(1, "Address already in use")
    client = weft.start(plan(
        {"lcore": [0, 1, 2], "stages": [recv(port=7401, peers=5, timeout=TIMEOUT), sink]},
        {"lcore": [0, 1, 2], "stages": [source, send(link="b", to="localhost:7400",
                                                     timeout=TIMEOUT)]},
        links={"b": served.link}))
    for port in 7400, 7401, 7401, 7401, 7401:
        served.send("far", served.address_of("client", port), source).expect(0)
    client.expect(0)
    server.popen.terminate()
    assert server.expect(0).counters(2, 0)["senders"] == 4


def test_recipes_take_no_address_or_the_servers(served, weft):
    served.start()
    (weft.directory / "in").write_bytes(DATA)

    def receive(address):
        return weft.start(CONFIG / "recv.json",
                          settings={**served.link, "address": address, "out": "out7400"})

    receive("127.0.0.1").expect(2, "a shared link has its server's address")
    receive(served.far.address[4]).expect(1, f"the server's address is {served.near.address[4]}")
    for address in "", served.near.address[4] + "/24":
        receiver = receive(address)
        weft.start(CONFIG / "send.json",
                   settings={**served.link, "in": "in", "to": "localhost:7400"}).expect(0)
        receiver.expect(0)
        served.expect_data(7400)


def test_clients_keep_their_own_keys(served, ctl):
    served.start()
    ctl("keygen", served.weft.directory / "key")
    keyed, to = {"key_file": "key"}, served.address_of("client", 7401)
    receiver = served.receive("client", 7401, link=keyed)
    served.send("far", to).expect(1, "the peer requires a key")
    served.send("far", to, link=keyed).expect(0)
    receiver.expect(0)
    served.expect_data(7401)


def test_socket_says_who_may_attach(served, ordinary_weft):
    served.start()
    assert stat.S_IMODE(served.path.stat().st_mode) == 0o600
    served.receive("client", 7401, weft=ordinary_weft).expect(1, "this user may not attach")
    served.server.popen.terminate()
    served.server.expect(0)
    served.start(group=ordinary_weft.popen_keys["group"])
    assert stat.S_IMODE(served.path.stat().st_mode) == 0o660
    served.receive("client", 53, weft=ordinary_weft).expect(1, "ports below 1024 are for root")
    receiver = served.receive("far", 7401)
    served.send("client", served.address_of("far", 7401), weft=ordinary_weft).expect(0)
    receiver.expect(0)
    served.expect_data(7401)


def test_weft_ctl_shows_each_clients_ports_rates_and_drops(served, ctl):
    served.start()
    feed = Feed(served, "far", "client", 7401)
    pid = served.server.popen.pid
    rows = [row for row in ctl("stats", pid, "--json")[0]["stats"] if row["kind"] == "client"]
    assert [row["ports"] for row in rows] == [[7401]]
    assert rows[0]["name"].startswith(f"weft[{feed.receiver.popen.pid}]")
    assert rows[0]["totals"]["received_bytes"] > 8000
    assert rows[0]["totals"]["drop_client_behind"] == 0
    assert rows[0]["levels"]["user"] == os.geteuid()
    assert re.search(r"client weft\S+: ports 7401\n", ctl("stats", pid))
    assert re.search(r"client weft\S+ +ports 7401; in .*bit/s, out .*dropped",
                     ctl("top", pid, "--count", 1, "--interval", 0.05))
    families = {family.name for family in text_string_to_metric_families(ctl("metrics", pid))}
    assert "weft_client_drop_client_behind" in families


def test_weft_ctl_pages_through_many_clients(served, weft, ctl):
    served.start(lcores="0,1")
    for first in range(7400, 7550, 50):
        links = {f"l{i}": served.link for i in range(50)}
        weft.start(plan(*([recv(link=f"l{i}", port=first + i), stage("discard")]
                          for i in range(50)), links=links))

    def ports():
        rows = ctl("stats", served.server.popen.pid, "--json")[0]["stats"]
        return sorted(port for row in rows for port in row.get("ports", []))

    wait_until(lambda: ports() == list(range(7400, 7550)), "each client has its row")


def test_failures_name_their_cause(served):
    served.send("client", "localhost:7400").expect(1, f"no server is running at {served.path}")
    served.start()
    served.send("client", "localhost:7400", connect_timeout="200ms").expect(1, "port is closed")
    served.send("client", "192.0.2.1:7400").expect(1, "the link has no gateway")
    second = served.weft.start(CONFIG / "serve.json", settings={
        "device": "net_null0", "address": "198.18.0.9/24", "socket": served.path})
    second.expect(1, "another server is running")
    sender = served.send("client", served.address_of("far", 7401), read("lines"), timeout="2s")
    served.receive("far", 7401, write("lines", "out", append=True))
    sender.feed(b"one\n")
    wait_for_size(served.weft.directory / "out", 4)
    served.server.popen.kill()
    sender.expect(1, "Network is down")


@pytest.mark.parametrize("settings, phrase", [
    ({"socket": ""}, "links.nic.serve: missing"),
    ({"address": ""}, "links.nic.address: missing"),
    ({"mode": "rw"}, 'links.nic.serve_mode: expected a mode like 660, not "rw"'),
    ({"socket": "x" * 108}, "at most 107 bytes"),
    ({"lcores": "0-1"}, 'as in "0,1,2"'),
    ({"lcores": "0,0"}, "expected each lcore once"),
])
def test_mistakes_in_the_servers_file_are_named(weft, settings, phrase):
    weft.start(CONFIG / "serve.json", settings={
        "device": "net_memif0", "address": "198.18.0.1/24", "socket": "nic", **settings,
    }).expect(2, phrase)


def test_served_link_needs_a_serve_stage_by_itself(weft):
    links = {"b": {"driver": "ethdev", "device": "net_memif0", "address": "198.18.0.1/24",
                   "serve": "nic"}}
    weft.start(plan([recv(), stage("discard")], links=links)).expect(2, "no stage serves the link")
    weft.start(plan([stage("serve"), stage("discard")], links=links)).expect(2, "alone")


@pytest.mark.parametrize("listener", ["client", "far"])
def test_weft_perf_runs_over_it(served, build_dir, listener):
    served.start()
    program = build_dir / "app/perf/weft-perf"
    commands = {"client": [program, "--shared", served.path], "far": [*served.far.prefix, program]}
    own = [] if listener == "client" else [served.far.address[4]]
    with subprocess.Popen([*commands.pop(listener), "--one-off", "--listen", *own],
                          stderr=subprocess.PIPE) as process:
        try:
            assert b"listening" in process.stderr.readline()
            output = subprocess.check_output(
                [*commands.popitem()[1], "--connect", served.address_of(listener, 7420), "--json",
                 "--size", "10000", "--time", "0.2"], timeout=DEADLINE_SECONDS)
            assert process.wait(DEADLINE_SECONDS) == 0
        finally:
            process.kill()
    assert json.loads(output)["errors"] == 0
