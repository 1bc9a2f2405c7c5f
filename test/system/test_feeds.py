"""What a feed needs to run unattended: its timing, many receivers, reconnects and a log."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import time

import pytest

from harness import (CONFIG, DEADLINE_SECONDS, MIB, digest, numbered_lines, plan, random_bytes,
                     read, stage, wait_until, write)
from network import write_hosts

LOOPBACK = "127.0.0.1"
SO_TIMESTAMPNS = 35
TIME = r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z "


@pytest.fixture
def udp():
    with contextlib.ExitStack() as sockets:
        def udp():
            made = sockets.enter_context(socket.socket(socket.AF_INET, socket.SOCK_DGRAM))
            made.setsockopt(socket.SOL_SOCKET, SO_TIMESTAMPNS, 1)
            made.settimeout(DEADLINE_SECONDS)
            made.bind((LOOPBACK, 0))
            return made

        yield udp


def free_ports(count):
    with contextlib.ExitStack() as stack:
        probes = [stack.enter_context(socket.socket(type=socket.SOCK_DGRAM)) for _ in range(count)]
        return [probe.bind((LOOPBACK, 0)) or probe.getsockname()[1] for probe in probes]


def take(sink):
    """A datagram, and the kernel's time for it."""
    data, [(_, _, stamp)], _, _ = sink.recvmsg(100, 100)
    seconds, nanoseconds = struct.unpack("ll", stamp)
    return data, seconds + nanoseconds / 1e9


class Feed:
    """The two feed recipes on loopback."""

    def __init__(self, weft, udp):
        self.weft, self.source, self.sink = weft, udp(), udp()
        self.port, self.feed_port = free_ports(2)

    def start_receiver(self, **settings):
        self.receiver = self.weft.start(CONFIG / "feed-recv.json", settings={
            "port": self.port, "feed_to": "%s:%d" % self.sink.getsockname(), "timeout": "60s",
            **settings})
        self.receiver.wait_until_running()
        return self

    def start_sender(self, **settings):
        self.sender = self.weft.start(CONFIG / "feed-send.json", settings={
            "to": f"{LOOPBACK}:{self.port}", "feed_port": self.feed_port, "timeout": "60s",
            **settings})
        self.sender.await_log(": connected")
        return self

    def put(self, data):
        """Returns times from before and after the near end's."""
        before = time.time()
        self.source.sendto(data, (LOOPBACK, self.feed_port))
        return before, time.time()

    def put_during_an_outage(self, count, gap):
        self.receiver.popen.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.receiver.popen.pid, os.WSTOPPED)
        times = [(time.sleep(gap), self.put(b"%d" % number))[1] for number in range(count)]
        self.receiver.popen.send_signal(signal.SIGCONT)
        return times

    def stop(self):
        self.sender.popen.terminate()
        self.sender.expect(0)
        self.receiver.expect(0)


@pytest.fixture
def feed(weft, udp):
    return Feed(weft, udp)


@pytest.mark.parametrize("settings, factor",
                         [({}, 2), ({"catch_up": 4}, 4), ({"delay": "10ms"}, 2)])
def test_a_backlog_leaves_at_no_more_than_a_multiple_of_its_pace(feed, settings, factor):
    feed.start_receiver(**settings).start_sender()
    feed.put(b"first")
    take(feed.sink)
    sent = feed.put_during_an_outage(200, 0.0015)
    resumed = sent[-1][1]
    for number in range(200):
        data, left = take(feed.sink)
        assert data == b"%d" % number
        assert left - resumed >= (sent[number][0] - sent[0][1]) / factor - 0.002
    feed.stop()
    late = feed.receiver.counters(0, 1)["late_messages"]
    assert late > 100 if "delay" in settings else late == 0
    assert (f"{late} datagrams were late for the delay" in feed.receiver.log) == bool(late)


def test_a_delay_hides_a_shorter_outage(feed):
    feed.start_receiver(delay="2s").start_sender()
    sent = [feed.put(b"first")]
    feed.receiver.await_log("receiving datagrams")
    time.sleep(0.1)
    sent += feed.put_during_an_outage(50, 0.004)
    feed.sender.popen.terminate()
    delays = sorted(take(feed.sink)[1] - before for before, _ in sent)
    assert delays[0] >= 2
    # Counted from their arrival, each would differ from the next by 2 ms or more.
    assert delays[15] - delays[0] < 0.02
    feed.sender.expect(0)
    feed.receiver.expect(0)


def test_only_a_feed_has_times_for_a_delay(weft):
    weft.start(plan([stage("generate"), stage("udp_out", to=f"{LOOPBACK}:9", delay="1s")],
                    links={"a": {"driver": "socket"}})).expect(2, "expected datagrams")


def test_with_reconnect_either_end_of_a_feed_may_restart(feed):
    feed.start_receiver(reconnect="true").start_sender(reconnect="true", connect_timeout="200ms")
    feed.receiver.popen.terminate()
    feed.receiver.expect(0)
    feed.put(b"while it was away")
    feed.start_receiver(reconnect="true", delay="10ms")
    assert take(feed.sink)[0] == b"while it was away"
    feed.sender.popen.terminate()
    feed.sender.expect(0, "trying again", "reconnected")
    feed.start_sender(reconnect="true").put(b"from a new sender")
    assert take(feed.sink)[0] == b"from a new sender"


def test_a_stopped_receiver_confirms_what_it_still_plays(feed):
    feed.start_receiver(reconnect="true", delay="1500ms").start_sender(reconnect="true")
    feed.put(b"first")
    time.sleep(0.2)
    feed.receiver.popen.terminate()
    feed.receiver.expect(0)
    feed.start_receiver()
    feed.put(b"second")
    assert [take(feed.sink)[0] for _ in range(2)] == [b"first", b"second"]


@pytest.mark.parametrize("recipe", ["mirror-send", "mirror-recv", "inject"])
def test_the_mirror_recipes_take_reconnect(weft, recipe):
    shown = subprocess.check_output([weft.program, "--check", "--set=reconnect=true",
                                     CONFIG / f"{recipe}.json"], text=True)
    assert "reconnect=true" in shown and "peers=" not in shown


@pytest.mark.parametrize("address, interface", [(LOOPBACK, "lo"), ("0.0.0.0", "eth0")])
def test_a_silent_group_draws_a_hint_that_names_its_interface(network, weft, address, interface):
    process = weft.start(CONFIG / "feed-send.json", prefix=network.host().prefix, settings={
        "group": "239.1.2.3", "feed_address": address, "connect_timeout": "60s"})
    process.await_log(f"nothing has come to port 5000 of the group 239.1.2.3, which was joined on "
                      f"{interface}.")


def test_an_outage_is_logged_as_it_begins_and_ends(feed):
    feed.start_receiver().start_sender()
    feed.receiver.popen.send_signal(signal.SIGSTOP)
    feed.put(b"data")
    feed.sender.await_log("does not answer; waiting for up to 1min")
    feed.receiver.popen.send_signal(signal.SIGCONT)
    feed.sender.await_log("answers again")
    feed.stop()
    assert re.match(f"{TIME}weft: feed: send: {LOOPBACK}:{feed.port}: connected\n", feed.sender.log)
    assert re.match(f"{TIME}weft: feed: recv: receiving datagrams from", feed.receiver.log)


@pytest.mark.parametrize("is_journal", [False, True])
def test_lines_have_no_time_in_systemds_journal(weft, tmp_path, is_journal):
    (tmp_path / "weft0.log").touch()
    status = (tmp_path / "weft0.log" if is_journal else tmp_path).stat()
    process = weft.start(plan([stage("run", command=["false"]), stage("discard")]), env={
        **os.environ, "JOURNAL_STREAM": f"{status.st_dev}:{status.st_ino}"}).expect(1)
    assert re.match(f"{'' if is_journal else TIME}weft: .*false exited", process.log)


def start_receivers(weft, count, **settings):
    ports = free_ports(count)
    receivers = [weft.start(CONFIG / "recv.json", settings={
        "port": port, "out": f"out{number}", "timeout": "60s", **settings})
        for number, port in enumerate(ports)]
    for receiver in receivers:
        receiver.wait_until_running()
    return receivers, [f"{LOOPBACK}:{port}" for port in ports]


@pytest.mark.parametrize("separator", [",", ", ", "\r\n"])
def test_a_file_reaches_each_of_a_list_of_hosts(weft, tmp_path, separator):
    data = random_bytes(MIB)
    (tmp_path / "in").write_bytes(data)
    receivers, hosts = start_receivers(weft, 3)
    weft.run(CONFIG / "fanout.json", settings={
        "in": "in", "hosts": separator.join(hosts) + separator, "timeout": "60s"})
    for number, receiver in enumerate(receivers):
        receiver.expect(0)
        assert digest((tmp_path / f"out{number}").read_bytes()) == digest(data)


@pytest.mark.threads
@pytest.mark.parametrize("on_failure", ["continue", "stop"])
def test_the_other_hosts_go_on_when_one_fails(weft, tmp_path, on_failure):
    data = random_bytes(20 * MIB)
    receivers, hosts = start_receivers(weft, 3, stop_timeout="10ms")
    sender = weft.start(CONFIG / "fanout.json", stdin=subprocess.PIPE, settings={
        "hosts": ",".join(hosts), "on_failure": on_failure, "timeout": "60s"})
    receivers[1].await_log("receiving")
    receivers[1].popen.terminate()
    receivers[1].expect(1)
    sender.popen.communicate(data, DEADLINE_SECONDS)
    sender.expect(1, f"{hosts[1]}: send:")
    for number in 0, 2:
        receivers[number].expect(int(on_failure == "stop"))
    if on_failure == "continue":
        assert f"1 of 3 branches failed: {hosts[1]}\n" in sender.log
        assert [bool(each["error"]) for each in sender.report["pipelines"][1:]] == [0, 1, 0]
        assert digest((tmp_path / "out2").read_bytes()) == digest(data)


def test_a_host_whose_name_is_unknown_or_that_stays_away_stops_no_other(network, weft, tmp_path):
    prefix = network.host().prefix_with_names(tmp_path, {"here": LOOPBACK})
    receiver = weft.start(CONFIG / "recv.json", prefix=prefix,
                          settings={"out": "out", "format": "lines"})
    sender = weft.start(plan(
        [read("lines"), stage("tee", to=["hosts"], on_failure="continue")],
        {"for_each": ["here:7400", "unknown:7400", "here:7401"], "stages": [
            stage("dequeue", fifo="hosts"),
            stage("send", to="${each}", reconnect=True, reconnect_for="2s")]},
        links={"a": {"driver": "socket"}}), prefix=prefix, stdin=subprocess.PIPE)
    sender.feed(b"first\n")
    sender.await_log("giving up on here:7401")
    wait_until(lambda: sender.log.count("backlog-") == 2, "what they missed is saved")
    sender.popen.communicate(numbered_lines(0, 1000), DEADLINE_SECONDS)
    sender.expect(1, "2 of 3 branches failed: unknown:7400, here:7401")
    receiver.expect(0)
    assert (tmp_path / "out").read_bytes() == b"first\n" + numbered_lines(0, 1000)


def test_with_reconnect_a_host_may_get_its_name_later(network, weft, tmp_path):
    prefix = network.host().prefix_with_names(tmp_path, {})
    receiver = weft.start(CONFIG / "recv.json", prefix=prefix,
                          settings={"out": "out", "format": "lines"})
    (tmp_path / "in").write_bytes(b"line\n")
    sender = weft.start(CONFIG / "fanout.json", prefix=prefix, settings={
        "hosts": "late:7400", "in": "in", "format": "lines", "reconnect": "true"})
    sender.await_log("its name does not resolve; trying again")
    write_hosts(tmp_path, {"late": LOOPBACK})
    sender.expect(0)
    receiver.expect(0)
    assert (tmp_path / "out").read_bytes() == b"line\n"


def test_a_feed_goes_on_past_a_stalled_host_and_ends_when_all_have_failed(weft, udp, tmp_path):
    receivers, hosts = start_receivers(weft, 2, format="records", stop_timeout="10ms")
    [feed_port], source = free_ports(1), udp()
    sender = weft.start(CONFIG / "feed-fanout.json", settings={
        "hosts": " ".join(hosts), "feed_port": feed_port, "arena": "128KiB", "timeout": "60s"})
    for receiver in receivers:
        receiver.await_log("receiving")
    receivers[0].popen.send_signal(signal.SIGSTOP)
    for count in range(1, 101):
        source.sendto(bytes(60000), (LOOPBACK, feed_port))
        wait_until(lambda: (tmp_path / "out1.partial").exists() and
                   (tmp_path / "out1.partial").stat().st_size == count * 60004, "it has arrived")
    sender.await_log("dropped at a full branch")
    receivers[0].popen.send_signal(signal.SIGCONT)
    for receiver in receivers:
        receiver.popen.terminate()
    sender.expect(1, "2 of 2 branches failed")
    assert "as allowed" not in sender.log


@pytest.mark.parametrize("items, words", [
    ("", "for_each: expected a list of 1 to 256"), (" , ", "for_each: expected a list of 1"),
    ("a b a", 'for_each: expected "a" once'), (["a", 1], "for_each[1]: expected a string"),
    (" ".join(map(str, range(65))), "at most 64 branches"),
])
def test_a_mistake_in_a_list_is_named(weft, items, words):
    weft.start(plan([stage("generate"), stage("tee", to=["all"])], {"for_each": items, "stages": [
        stage("dequeue", fifo="all"), write("records", "${each}")]})).expect(2, words)


def test_an_item_stays_text_and_balance_has_a_branch_for_each(weft, tmp_path):
    (tmp_path / "in").write_bytes(b"1\n2\n3\n")
    items = ["a b", "$${each}", "é" * 40]
    branch = [stage("dequeue", fifo="all"), write("lines", "${each}.${end}")]
    weft.run(plan([read("lines", "in"), stage("balance", to=["all"])],
                  {"for_each": items, "stages": branch}), settings={"end": "txt"})
    assert [(tmp_path / f"{name}.txt").read_text() for name in ("a b", "${each}", items[2])] == [
        "1\n", "2\n", "3\n"]
