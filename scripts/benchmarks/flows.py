"""Bulk flows of Weft and of kernel TCP over one network, and what each of them delivers."""

import contextlib
import math
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from benchmarks.common import BUILD, ROOT, Host, run
from benchmarks.networks import RELAY, Network, Record, Route

WEFT = "app/weft/weft"
SMALL_BUFFERS = "test/bench/small_buffers.so"
TARGETS = WEFT, RELAY, SMALL_BUFFERS
NEEDS = ("iproute2 has_program tc", "ethtool has_program ethtool", "procps has_program sysctl",
         "socat has_program socat", "libcmocka-dev has_library cmocka")

KINDS = "weft", "weft-small", "cubic", "bbr"
FIRST_PORT = 7400
SAMPLES_PER_SECOND = 10
# Flows are judged from this long after the last start or step.
SETTLING_SECONDS = 3
TCP_BUFFERS = f"4096 131072 {128 << 20}"
# The socket option's level and number.
TCP_CONGESTION = "6:13"


@dataclass(frozen=True)
class Flow:
    kind: str
    start: float = 0

    def commands(self, address: str, port: int) -> tuple[list[str], list[str]]:
        """The receiver and the sender. Each receiver writes what it gets to /dev/null."""
        if not self.kind.startswith("weft"):
            socat = ["socat", "-u", "-b", "131072"]
            # Despite its name, this option is set before a connect too.
            algorithm = f"setsockopt-listen={TCP_CONGESTION}:x{self.kind.encode().hex()}"
            return ([*socat, f"TCP4-LISTEN:{port}", "OPEN:/dev/null"],
                    [*socat, "OPEN:/dev/zero", f"TCP4:{address}:{port},{algorithm}"])
        preload = ["env", f"LD_PRELOAD={BUILD / SMALL_BUFFERS}"] if self.kind != "weft" else []
        weft = [*preload, str(BUILD / WEFT)]
        return ([*weft, str(ROOT / "config/recv.json"), "--set", "out=/dev/null",
                 "--set", f"address={address}", "--set", f"port={port}"],
                [*weft, str(ROOT / "config/send.json"), "--set", "in=/dev/zero",
                 "--set", f"to={address}:{port}"])


@dataclass
class Result:
    """Each sample is a time, and the bytes that each flow had delivered by then."""
    samples: list[tuple[float, list[int]]]
    record: Record
    failures: list[str]

    def goodput(self, begin: float, end: float) -> list[float]:
        """Each flow's, in bits a second."""
        (first, before), (last, after) = (self.samples[round(seconds * SAMPLES_PER_SECOND)]
                                          for seconds in (begin, end))
        return [(new - old) * 8 / (last - first) for old, new in zip(before, after)]


def summarise(entries: Sequence[tuple[float, float]], begin: float,
              end: float) -> tuple[float, float]:
    """The mean and the 95th percentile of a Record's entries in an interval."""
    values = sorted(value for seconds, value in entries if begin <= seconds < end) or [math.nan]
    return statistics.fmean(values), values[len(values) * 95 // 100]


def written_bytes(process: subprocess.Popen[str]) -> int:
    """The kernel's count costs the flow nothing, and outlives a process until it is reaped."""
    return int(re.findall(r"wchar: (\d+)", Path(f"/proc/{process.pid}/io").read_text())[0])


def drive(network: Network, flows: Sequence[Flow], seconds: float) -> Result:
    result = Result([], network.record, [])
    commands = [flow.commands(network.far.address, FIRST_PORT + i) for i, flow in enumerate(flows)]
    with contextlib.ExitStack() as stack:
        def launch(host: Host, command: list[str]) -> subprocess.Popen[str]:
            process = stack.enter_context(subprocess.Popen(
                [*host.prefix, *command], stdin=subprocess.DEVNULL, stderr=subprocess.PIPE,
                text=True))
            stack.callback(process.kill)
            return process

        receivers = [launch(network.far, receiver) for receiver, _ in commands]
        while run(*network.far.prefix, "ss", "-Hltun").count("\n") < len(flows):
            for receiver in receivers:
                if receiver.poll() is not None:
                    sys.exit(f"a receiver did not start: {receiver.communicate()[1]}")
            time.sleep(0.01)
        senders = {}
        network.start()
        started = time.monotonic()
        for tick in range(round(seconds * SAMPLES_PER_SECOND) + 1):
            due = tick / SAMPLES_PER_SECOND
            time.sleep(max(0, started + due - time.monotonic()))
            now = time.monotonic() - started
            result.samples.append((now, [written_bytes(receiver) for receiver in receivers]))
            network.sample(now)
            for i, flow in enumerate(flows):
                if i not in senders and flow.start <= due:
                    senders[i] = launch(network.near, commands[i][1])
        result.failures = [f"{flows[i].kind} ended early: {process.communicate()[1].strip()}"
                           for i, process in (*senders.items(), *enumerate(receivers))
                           if process.poll() is not None]
    return result


def measure(route: Route, flows: Sequence[Flow], seconds: float) -> Result:
    """Each run has namespaces of its own, so TCP remembers nothing of an earlier one."""
    with route.network(seconds) as network:
        for host in network.near, network.far:
            run(*host.prefix, "sysctl", "-w", f"net.ipv4.tcp_rmem={TCP_BUFFERS}",
                f"net.ipv4.tcp_wmem={TCP_BUFFERS}")
        return drive(network, flows, seconds)
