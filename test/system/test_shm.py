"""Processes that talk through shared memory."""

import os
import re
import signal
import socket
import stat
import subprocess
import time
from pathlib import Path

import pytest

from harness import (CONFIG, DEADLINE_SECONDS, FAULTS, MIB, digest, plan, random_bytes, read, recv,
                     send, stage, wait_for_size, wait_until, write)

SHM = {"driver": "shm"}
DATA = random_bytes(8 * MIB)
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a second user needs root")


@pytest.fixture
def folder(socket_folder):
    """Each test meets in its own, so that ports need not differ."""
    return {"device": socket_folder}


def start_receiver(weft, link, *sink, **keys):
    process = weft.start(plan([recv(**{"timeout": "120s", **keys}), *(sink or [write()])],
                              links={"b": {**SHM, **link}}))
    process.wait_until_running()
    return process


def start_sender(weft, link, source=read(), **keys):
    return weft.start(plan([source, send(**{"to": "localhost:7400", "timeout": "120s", **keys})],
                           links={"a": {**SHM, **link}}), stdin=subprocess.PIPE)


def send_data(weft, link, **keys):
    (weft.directory / "in").write_bytes(DATA)
    return start_sender(weft, link, read(path="in"), **keys)


def expect_data(weft):
    assert digest((weft.directory / "out").read_bytes()) == digest(DATA)


def test_shipped_files_carry_a_file_without_privileges_and_leave_nothing(ordinary_weft, port):
    weft = ordinary_weft
    for name in "send.json", "recv.json":
        (weft.directory / name).write_text((CONFIG / name).read_text())
    (weft.directory / "in").write_bytes(DATA)
    settings = {"driver": "shm", "timeout": "120s"}
    sender = weft.start("send.json", settings={**settings, "in": "in", "to": f"localhost:{port}"})
    receiver = weft.run("recv.json", settings={**settings, "out": "out", "port": port})
    sender.expect(0, "0 retransmissions")
    expect_data(weft)
    assert "anyone who can reach" not in receiver.log
    assert f"/{port}\n" not in Path("/proc/net/unix").read_text()


@pytest.mark.threads
@pytest.mark.parametrize("mode", ["copy", "buffered", "direct"])
@pytest.mark.parametrize("size", [0, 64, 16000, 16400, 3 * MIB])
def test_messages_arrive_with_nothing_repeated(weft, folder, size, mode):
    messages = {"size": size, "count": min(20000, 24 * MIB // (size + 1))}
    receiver = start_receiver(weft, folder, stage("verify", **messages))
    sender = start_sender(weft, folder, stage("generate", **messages), mode=mode).expect(0)
    receiver.expect(0)
    assert sender.report["workers"][0]["retransmissions"] == 0


def test_impaired_link_repairs_what_it_loses(weft, folder):
    receiver = start_receiver(weft, folder)
    sender = send_data(weft, {**folder, "impair": FAULTS}).expect(0)
    receiver.expect(0)
    expect_data(weft)
    assert sender.report["workers"][0]["retransmissions"] > 0
    assert receiver.report["workers"][0]["drop_corrupt"] > 0


def test_key_lets_in_only_its_holders(weft, folder, ctl):
    ctl("keygen", weft.directory / "key")
    receiver = start_receiver(weft, {**folder, "key_file": "key"})
    send_data(weft, folder).expect(1, "the peer requires a key")
    send_data(weft, {**folder, "key_file": "key"}).expect(0)
    receiver.expect(0)
    expect_data(weft)


@pytest.mark.threads
def test_lcores_that_listen_on_one_port_share_its_senders(weft, folder):
    messages = {"size": 3000, "count": 300}
    receiver = weft.start(plan({"lcore": "0, 1,2", "stages": [
        recv(peers=12, timeout="120s"), stage("verify", **messages)]},
        links={"b": {**SHM, **folder}}))
    weft.run(plan(*[{"lcore": [0, 1], "stages": [
        stage("generate", **messages), send(to="localhost:7400", timeout="120s")]}] * 6,
        links={"a": {**SHM, **folder}}))
    shares = [receiver.expect(0).counters(copy, 0)["senders"] for copy in range(3)]
    assert sum(shares) == 12 and max(shares) < 12


@pytest.mark.threads
@pytest.mark.parametrize("victim", ["sender", "receiver"])
def test_killed_peer_is_reported_long_before_the_timeout(weft, folder, victim):
    receiver = start_receiver(weft, folder, write("lines", append=True), timeout="1h")
    sender = start_sender(weft, folder, read("lines"), timeout="1h")
    sender.feed(b"one\n")
    wait_for_size(weft.directory / "out", 4)
    killed, other = (sender, receiver) if victim == "sender" else (receiver, sender)
    killed.popen.kill()
    other.expect(1, "the peer has gone")


def test_next_process_removes_the_sockets_of_a_dead_one(weft, folder, socket_folder):
    (socket_folder / "weft-notes").write_text("kept")
    dead = start_receiver(weft, folder, port=7500)
    wait_until((socket_folder / "weft-7500").exists, "it listens")
    dead.popen.kill()
    dead.popen.wait()
    receiver = start_receiver(weft, folder)
    wait_until((socket_folder / "weft-7400").exists, "it listens")
    start_receiver(weft, folder).expect(1, "cannot bind port 7400: Address already in use")
    send_data(weft, folder).expect(0)
    receiver.expect(0)
    assert [path.name for path in socket_folder.iterdir()] == ["weft-notes"]


def test_stopped_receiver_holds_up_no_other(weft, folder):
    messages = {"size": 16000, "count": 1000}
    slow = start_receiver(weft, folder, stage("limit", rate="10Mbit"), stage("discard"), peers=8)
    quick = start_receiver(weft, folder, stage("verify", **messages), port=7401)
    weft.start(plan(
        *[[stage("generate", **messages), send(to="localhost:7400", timeout="1h")]] * 8,
        [stage("generate", **messages), stage("limit", rate="100Mbit"),
         send(to="localhost:7401", timeout="1h")], links={"a": {**SHM, **folder}}))
    time.sleep(0.3)
    slow.popen.send_signal(signal.SIGSTOP)
    quick.expect(0)


def test_idle_peers_sleep(weft, folder):
    receiver = start_receiver(weft, folder, write("lines", append=True))
    sender = start_sender(weft, folder, read("lines"))
    sender.feed(b"one\n")
    wait_for_size(weft.directory / "out", 4)
    wait_until(lambda: receiver.cpu_share(0.5) < 0.01, "the receiver sleeps")
    sender.feed(b"two\n")
    wait_for_size(weft.directory / "out", 8)


@pytest.mark.parametrize("link, to, phrase", [
    ({}, "198.18.0.2:7400", "a shm link reaches only this host; expected localhost:7400"),
    ({}, "example.org:7400", "a shm link reaches only this host"),
    ({"address": "198.18.0.1"}, "localhost:7400", "links.a.address: a shm link is at 127.0.0.1"),
    ({"gateway": "198.18.0.1"}, "localhost:7400", "a shm link has no gateway"),
    ({"serve": "path"}, "localhost:7400", "a shm link has no port to serve"),
])
def test_mistakes_are_named(weft, link, to, phrase):
    start_sender(weft, link, to=to).expect(2, phrase)


def test_missing_folder_and_closed_port_are_named(weft, folder):
    start_sender(weft, {"device": "nowhere"}).expect(1, "cannot use the folder nowhere")
    send_data(weft, folder, connect_timeout="200ms").expect(1, "the peer's port is closed")


@needs_root
def test_another_user_is_kept_out_by_default(ordinary_weft, weft, port):
    receiver = start_receiver(ordinary_weft, {}, port=port)
    name = f"\0weft-shm/{ordinary_weft.popen_keys['user']}/{port}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as stranger:
        wait_until(lambda: stranger.connect_ex(name) == 0, "it listens")
        stranger.settimeout(DEADLINE_SECONDS)
        assert stranger.recv(1) == b""
    send_data(weft, {}, to=f"localhost:{port}", connect_timeout="200ms").expect(1, "closed")
    receiver.popen.terminate()
    receiver.popen.wait()
    assert "refused a peer of another user" in receiver.log


@needs_root
@pytest.mark.parametrize("mode, admits", [(0o777, True), (0o770, True), (0o1777, False)])
def test_folder_says_which_users_get_in(ordinary_weft, weft, folder, socket_folder, mode, admits):
    os.chown(socket_folder, 0, ordinary_weft.popen_keys["group"])
    socket_folder.chmod(mode)
    receiver = start_receiver(weft, folder)
    wait_until((socket_folder / "weft-7400").exists, "it listens")
    if admits:
        send_data(ordinary_weft, folder).expect(0)
        receiver.expect(0)
        expect_data(weft)
    else:
        send_data(ordinary_weft, folder, connect_timeout="200ms").expect(1, "Permission denied")
        assert stat.S_IMODE((socket_folder / "weft-7400").stat().st_mode) == 0o600


@needs_root
def test_owner_of_a_groups_folder_need_not_be_in_the_group(ordinary_weft, weft, folder,
                                                           socket_folder):
    os.chown(socket_folder, ordinary_weft.popen_keys["user"], 0)
    socket_folder.chmod(0o775)
    send_data(ordinary_weft, folder).expect(1, "for the members of its group")
    socket_folder.chmod(0o770)
    receiver = start_receiver(weft, folder)
    send_data(ordinary_weft, folder).expect(0)
    receiver.expect(0)


@pytest.mark.parametrize("arguments", [
    "--mode pingpong --raw", "--mode stream --size 0,1MiB --raw", "--mode rpc --endpoints 2000",
    "--mode stream --size 40000 --endpoints 50 --bidir", "--mode stream --size 1KiB --encrypt"])
def test_weft_perf_measures_it(build_dir, arguments):
    output = subprocess.check_output(
        [build_dir / "app/perf/weft-perf", "--link", "shm", "--time", "0.2", "--json",
         *arguments.split()], text=True, timeout=DEADLINE_SECONDS)
    assert set(re.findall(r'"errors": ?(\d+)', output)) == {"0"}
