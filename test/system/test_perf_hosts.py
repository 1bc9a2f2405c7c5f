"""weft-perf --listen and --connect: on loopback, on memif, and between network namespaces."""

import json
import re
import signal
import socket
import subprocess
import uuid

import pytest

from harness import plan, send, stage, wait_until
from test_perf import check_figures, finish, report_of, start  # noqa: F401

QUICK = "--time 0.04 --json --stats-period 0"


class Listener:
    def __init__(self, program, log, arguments, prefix):
        self._log = log
        with log.open("w") as file:
            self.process = subprocess.Popen([*prefix, program, *arguments.split()], stderr=file)

    def log(self):
        return self._log.read_text()

    def expect(self, pattern, count=1):
        def logged():
            alive = self.process.poll() is None
            found = re.findall(pattern, self.log())
            assert alive or len(found) >= count, self.log()
            return len(found) >= count

        wait_until(logged, f"the listener has said {pattern}")
        return re.findall(pattern, self.log())

    def stop(self):
        self.process.terminate()
        return finish(self.process)[0]


@pytest.fixture
def listen(build_dir, tmp_path):
    listeners = []

    def listen(arguments="--listen 0", prefix=()):
        listener = Listener(build_dir / "app/perf/weft-perf", tmp_path / f"log{len(listeners)}",
                            arguments, prefix)
        listeners.append(listener)
        [listener.address] = listener.expect(r"listening on (\S+)\n")
        return listener

    yield listen
    statuses = [listener.stop() for listener in listeners if listener.process.poll() is None]
    assert not any(statuses), [listener.log() for listener in listeners]


@pytest.fixture
def run(start):  # noqa: F811
    return start


def is_free(port, address="127.0.0.1"):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        try:
            probe.bind((address, port))
        except OSError:
            return False
    return True


def free_ports(count):
    """The first of a row, from below the ports that the kernel hands out."""
    while True:
        first = 10000 + uuid.uuid4().int % 20000
        if all(map(is_free, range(first, first + count))):
            return first


def result(process):
    status, output, complaints = finish(process)
    assert status == 0, complaints
    return json.loads(output)


def failure(process):
    status, output, complaints = finish(process)
    assert (status, output) == (1, "")
    return complaints.splitlines()[-1]


def check_raw(report):
    check_figures(report, report["mode"], report["size"])
    check_figures(report["raw"], report["mode"], report["size"])
    assert "lost" in report["raw"]


def await_traffic(client):
    """The live figures' heading comes once a test runs."""
    assert client.stderr.readline().split()[0] == "seconds"


def test_one_listener_runs_each_test_that_a_client_chooses(listen, run):
    listener = listen()
    tests = {
        "": {"mode": "stream", "direction": "to_server", "link": "socket", "workers": 1},
        "--mode pingpong --size 0 --send copy": {"mode": "pingpong", "size": 0},
        "--mode rpc --reverse --endpoints 50": {"direction": "to_client", "endpoints": 50},
        "-R --size 1MiB --send buffered": {"direction": "to_client", "send": "buffered"},
        "--mode rpc --send buffered --priority high --size 5000": {"priority": "high"},
        "--bidir --window 4": {"direction": "both", "window": 4},
    }
    for arguments, expected in tests.items():
        report = report_of(run(f"--connect {listener.address} {arguments} {QUICK}"))
        assert {key: report[key] for key in expected} == expected
    rates = [report[way]["msgs_per_s"] for way in ("to_server", "to_client")]
    assert min(rates) > 0 and sum(rates) == pytest.approx(report["msgs_per_s"])
    counts = listener.expect(r"done: (\d+) messages received, (\d+) sent, 0 errors", len(tests))
    assert [(received != "0", sent != "0") for received, sent in counts] == [
        (True, False), (True, True), (True, True), (False, True), (True, True), (True, True)]


def test_qualify_gives_a_verdict_for_each_check_and_shows_no_secret(listen, run, ctl, tmp_path):
    ctl("keygen", tmp_path / "key")
    device = f"net_memif0,socket=weft-{uuid.uuid4()},secret=hidden,role="
    keyed = f"--key-file {tmp_path / 'key'}"
    listener = listen(f"--listen --one-off --device {device}server --address 198.18.0.2/24 {keyed}")
    status, report, _ = finish(run(f"--qualify --connect 198.18.0.2 --device {device}client "
                                   f"--address 198.18.0.1/24 --time 1 {keyed}"))
    assert status == 0, report
    assert re.findall(r"^(?:pass|warn|skip)  (\S+(?: \S+)?) ", report, re.MULTILINE) == [
        "offloads off", "queues", "offloads on", "lone packets", "sizes", "wake-up", "burst",
        "loss", "long stream"]
    assert "skip  offloads on" in report and re.search(r"^state +up", report, re.MULTILINE)
    assert re.search(r"^driver +net_memif$", report, re.MULTILINE) and "DPDK 2" in report
    assert "hidden" not in report and (tmp_path / "key").read_text().strip() not in report
    assert finish(listener.process)[0] == 0


def test_qualify_without_a_listener_says_so_and_skips_the_rest(run):
    status, output, _ = finish(run(f"--qualify --connect 127.0.0.1:{free_ports(1)} --json"))
    report = json.loads(output)
    assert (status, report["verdict"]) == (1, "FAIL")
    assert [check["verdict"] for check in report["checks"]] == ["FAIL"] + ["skip"] * 8
    assert "no free listener" in report["checks"][0]["cause"]


def test_qualify_blames_no_card_for_a_busy_listener_or_an_interruption(listen, run):
    address = listen().address
    first = run(f"--qualify --connect {address}")
    next(line for line in first.stdout if "offloads on" in line)
    status, report, _ = finish(run(f"--qualify --connect {address}"))
    assert status == 1 and "busy" in report and report.count("likely cause") == 1
    first.send_signal(signal.SIGINT)
    status, report, _ = finish(first)
    assert status == 1 and re.findall("likely cause: +(.*)", report)[-1].startswith("not the card")


def test_qualify_runs_on_af_xdp(network, listen, run):
    kernel, dpdk = network.host(), network.host(dpdk=True)
    listener = listen(f"--listen {kernel.address[4]}", kernel.prefix)
    status, report, _ = finish(run(f"--qualify -c {listener.address} -t 1 --device "
                                   f"net_af_xdp0,iface=eth0 --address {dpdk.address[4]}/24",
                                   dpdk.prefix))
    assert status == 0 and "long stream" in report, report


def test_qualify_hides_a_vfio_token_in_any_spelling(run):
    token = uuid.uuid4()
    for option in f"--vfio-vf {token}", f"--vfio-vf-token={token}":
        report = finish(run(f"{option} -- --qualify --connect 127.0.0.1:{free_ports(1)}"))[1]
        assert "--vfio-vf-token=*" in report and str(token) not in report


def test_listener_binds_only_loopback_unless_told(listen):
    port = free_ports(1)
    assert listen(f"--listen {port}").address == f"127.0.0.1:{port}"
    assert not is_free(port) and is_free(port, "127.0.0.2")


def test_loss_applies_at_the_listener_too(listen, run):
    report = report_of(run(f"-c {listen().address} -R --size 1MiB --loss 5% {QUICK}"))
    assert report["retransmissions"] > 0 and report["loss_ratio"] > 0


@pytest.mark.threads
def test_lcores_pair_off_and_their_figures_add_up(listen, run):
    listener = listen(f"--listen {free_ports(2)} --workers 2")
    assert "started with --workers 2" in failure(run(f"-c {listener.address} --workers 3"))
    report = report_of(run(f"-c {listener.address} --workers 2 --mode rpc --rate 2000 {QUICK}"))
    assert report["workers"] == 2
    counts = listener.expect(r"done: (\d+) messages received", 2)
    assert all(int(count) > 0 for count in counts)


def test_one_off_listener_lasts_for_a_whole_sweep(listen, run):
    listener = listen("--listen 0 --one-off")
    sweep = result(run(f"-c {listener.address} --mode rpc --size 4,1500 --raw {QUICK}"))["sweep"]
    assert [report["size"] for report in sweep] == [4, 1500]
    for report in sweep:
        check_raw(report)
    assert finish(listener.process)[0] == 0


def test_both_ends_follow_a_mix_of_sizes(listen, run, tmp_path):
    (tmp_path / "sizes").write_text("0 1\n100 2\n20000 1\n")
    report = result(run(f"-c {listen().address} --mode rpc --window 500 --size-file sizes {QUICK}",
                        cwd=tmp_path))
    assert (report["errors"], report["size"]) == (0, 20000)
    assert report["mean_size"] == pytest.approx(5050, rel=0.001)
    assert report["gbit_per_s"] * 1e9 / 8 / report["msgs_per_s"] == pytest.approx(5050, rel=0.6)


def test_fixed_rate_offers_what_is_due_and_no_more(listen, run):
    listener = listen()
    report = report_of(run(f"-c {listener.address} --rate 512kbit --time 0.2 --json"))
    assert report["rate"] == 1000
    assert report["msgs_per_s"] <= 1000 and report["unsent"] < 200
    assert round(report["msgs_per_s"] * report["time"]) + report["unsent"] == 200


@pytest.mark.parametrize("mode", ["rpc", "stream"])
def test_last_message_at_a_fixed_rate_takes_up_its_whole_interval(listen, run, mode):
    report = result(run(f"-c {listen().address} --mode {mode} --rate 1 {QUICK}"))
    assert report["time"] >= 1
    assert report["msgs_per_s"] * report["time"] == pytest.approx(1)


@pytest.mark.parametrize("option, advice", [
    ("-P 4", "--endpoints"), ("-p 7420", "HOST:PORT"), ("-b 1G", "--rate")])
def test_option_of_iperf3_is_answered_with_its_counterpart(run, option, advice):
    status, _, complaints = finish(run(option))
    assert status == 2 and advice in complaints


def test_latency_counts_from_when_a_request_was_due(listen, run):
    # All fall due at once, so the median one waits for half of the others, a microsecond or more
    # for each.
    report = report_of(run(f"-c {listen().address} --mode pingpong --rate 1e9 -t 0.2 --json"))
    assert report["rtt_p50_ns"] > report["msgs_per_s"] * 0.2 / 2 * 1000
    assert report["unsent"] > 0.19e9


def test_live_figures_come_until_an_interrupt_ends_the_test_with_a_result(listen, run):
    listener = listen("--listen 0 --stats-period 0.05")
    client = run(f"-c {listener.address} --mode rpc --time 1000 --stats-period 0.05 --json")
    await_traffic(client)
    while (line := client.stderr.readline().split())[5] == "-":
        continue
    sent, received, p50_us = (float(line[column]) for column in (1, 3, 5))
    assert sent >= 0 and received > 0 and p50_us > 0
    listener.expect(r"\n +0\.00-\d")
    assert "busy with another client" in failure(run(f"-c {listener.address}"))
    client.send_signal(signal.SIGINT)
    report = result(client)
    check_figures(report, "rpc", 64)
    assert 0 < report["time"] < 500


def test_client_says_why_it_has_no_listener(listen, run):
    listener = listen()
    client = run(f"-c {listener.address} --rate 100 --time 1000 --stats-period 0.01")
    await_traffic(client)
    assert listener.stop() == 0
    assert "it has been stopped" in failure(client)
    assert f"cannot reach a listener at {listener.address}" in failure(
        run(f"-c {listener.address}"))


def test_listener_turns_another_program_away_and_goes_on(listen, run, weft):
    listener = listen()
    sender = weft.start(plan([stage("generate", count=1), send(to=listener.address)],
                             links={"a": {"driver": "socket", "address": "127.0.0.1"}}))
    sender.expect(1, "for clients of weft-perf")
    report_of(run(f"-c {listener.address} {QUICK}"))


def test_key_admits_only_a_client_that_has_it(listen, run, tmp_path):
    for name in "ab":
        (tmp_path / name).touch(mode=0o600)
        (tmp_path / name).write_text(name * 64 + "\n")
    listener = listen(f"--listen 0 --key-file {tmp_path}/a")
    for option in "", f"--key-file {tmp_path}/b":
        assert "key" in failure(run(f"-c {listener.address} {option}"))
    report_of(run(f"-c {listener.address} --key-file {tmp_path}/a {QUICK}"))


@pytest.mark.parametrize("link", ["socket", "memif"])
def test_listener_outlives_a_client_that_dies(listen, run, link):
    device = f"--device net_memif0,socket=weft-{uuid.uuid4().hex},role="
    near, far = ("", "") if link == "socket" else (
        f"{device}client --address 198.18.0.1/24", f"{device}server --address 198.18.0.2/24")
    listener = listen(f"--listen 0 {far}")
    connect = f"--connect {listener.address} {near} --bidir --raw"
    client = run(f"{connect} --time 1000 --stats-period 0.15")
    await_traffic(client)
    client.kill()
    listener.expect("failed: ")
    check_raw(result(run(f"{connect} {QUICK}")))


@pytest.mark.parametrize("version, listener_has_dpdk", [(4, True), (6, False)])
def test_device_and_socket_measure_across_a_router(network, listen, run, version,
                                                   listener_has_dpdk):
    kernel, dpdk = network.host(lan=0), network.host(lan=1, dpdk=True)
    device = (f"--device net_af_packet0,iface=eth0 --gateway {dpdk.lan.address[version]} "
              f"--address {dpdk.address[version]}/{24 if version == 4 else 64}")
    if listener_has_dpdk:
        listener = listen(f"--listen {device}", dpdk.prefix)
        options, prefix = "", kernel.prefix
    else:
        listener = listen(f"--listen {kernel.address[version]}", kernel.prefix)
        options, prefix = device, dpdk.prefix
    client = run(f"-c {listener.address} {options} --mode rpc --window 2 --size 3,4000 --raw "
                 f"{QUICK}", prefix)
    for report in result(client)["sweep"]:
        assert report["link"] == ("socket" if listener_has_dpdk else "ethdev")
        check_raw(report)
