"""Weft and its peers on a veth pair. Each gives messages, or round trips, a second."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Optional

from benchmarks.common import BUILD, Host, run

PATIENCE_SECONDS = 20


@dataclass(frozen=True)
class Work:
    mode: str
    size: int
    lossy: bool

    def count(self) -> int:
        """For tools that take no duration: about a second's worth."""
        if self.size > 64:
            return 500 if self.lossy else 3000
        if self.mode == "stream":
            return 200000
        return 1000 if self.lossy else 50000


@dataclass
class Pair:
    near: Host
    far: Host

    def run(self, server: str, client: str) -> Optional[str]:
        """What the client printed, or None if it did not finish in time."""
        def command(host: Host, words: str) -> list[str]:
            return [*host.prefix, "taskset", "-c", str(host.cpu), *words.split()]

        with subprocess.Popen(command(self.far, server), stdout=subprocess.DEVNULL,
                              stderr=subprocess.DEVNULL) as process:
            try:
                while process.poll() is None and not run(*self.far.prefix, "ss", "-Hltun"):
                    time.sleep(0.01)
                return subprocess.check_output(command(self.near, client), text=True,
                                               stderr=subprocess.PIPE, timeout=PATIENCE_SECONDS)
            except subprocess.TimeoutExpired:
                return None
            except subprocess.CalledProcessError as error:
                sys.exit(f"{client} failed:\n{error.stdout}{error.stderr}")
            finally:
                process.kill()


def number_after(pattern: str, output: Optional[str]) -> Optional[float]:
    if output is None:
        return None
    match = re.search(pattern + r"\s*([\d.]+)", output)
    return float(match[1]) if match else sys.exit(f"no figure in:\n{output}")


def weft_report(pair: Pair, work: Work, options: str = "") -> Any:
    program = BUILD / "app/perf/weft-perf"
    output = pair.run(f"{program} --listen {pair.far.address} --one-off",
                      f"{program} --connect {pair.far.address} --mode {work.mode} "
                      f"--size {work.size} --time 1 --json {options}")
    return json.loads(output) if output else None


def weft(pair: Pair, work: Work) -> Optional[float]:
    report = weft_report(pair, work)
    return float(report["msgs_per_s"]) if report else None


def tcp(pair: Pair, work: Work, stream_options: str = "") -> Optional[float]:
    """A busy-polled round trip without Nagle's delay. Streams have it."""
    address = pair.far.address
    if work.mode == "pingpong":
        options = f"--tcp --nonblocked -i {address}"
        microseconds = number_after("Round trip is", pair.run(
            f"sockperf server {options}",
            f"sockperf ping-pong {options} -m {work.size} -t {3 if work.lossy else 1} --full-rtt"))
        return 1e6 / microseconds if microseconds else None
    output = pair.run(f"iperf3 -s -1 -B {address}",
                      f"iperf3 -c {address} -t 1 -l {work.size} -J {stream_options}")
    if not output:
        return None
    return float(json.loads(output)["end"]["sum_received"]["bits_per_second"]) / 8 / work.size


def ucx(pair: Pair, work: Work) -> Optional[float]:
    program = "env UCX_TLS=tcp UCX_NET_DEVICES=eth0 ucx_perftest"
    test = "tag_lat" if work.mode == "pingpong" else "tag_bw"
    output = pair.run(program, f"{program} {pair.far.address} -t {test} -s {work.size} "
                               f"-n {work.count()} -w {work.count() // 20} -f -v")
    if not output:
        return None
    # Its overall latency is of one transfer, in microseconds.
    return 1e6 / float(output.splitlines()[-1].split(",")[3]) / (2 if test == "tag_lat" else 1)


def libfabric(options: str) -> Callable[[Pair, Work], Optional[float]]:
    """fi_pingpong has no stream, so long messages go back and forth."""
    def measure(pair: Pair, work: Work) -> Optional[float]:
        count = work.count() // (1 if work.mode == "pingpong" else 6)
        program = f"fi_pingpong {options} -d eth0 -S {work.size} -I {count}"
        output = pair.run(program, f"{program} {pair.far.address}")
        if not output:
            return None
        return 1e6 / float(output.split()[-2]) / (2 if work.mode == "pingpong" else 1)

    return measure


def zeromq(pair: Pair, work: Work) -> Optional[float]:
    program = f"{BUILD}/test/bench/zeromq tcp://{pair.far.address}:7400 {work.mode} {work.size}"
    return number_after("", pair.run(program, f"{program} 1"))


SENDFILE = "Kernel TCP, sendfile"

CONTENDERS: dict[str, Callable[[Pair, Work], Optional[float]]] = {
    "Weft": weft,
    "Kernel TCP": tcp,
    SENDFILE: partial(tcp, stream_options="-Z"),
    "UCX over TCP": ucx,
    "libfabric net": libfabric("-p net -e msg"),
    "libfabric udp;ofi_rxd": libfabric("-p udp;ofi_rxd -e rdm"),
    "ZeroMQ": zeromq,
}


def takes_part(name: str, work: Work) -> bool:
    if name == SENDFILE:
        return work.size > 64
    return not (name.startswith("libfabric") and work.mode == "stream" and work.size == 64)
