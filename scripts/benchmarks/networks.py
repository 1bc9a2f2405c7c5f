"""What lies between a sender and a receiver: an emulated path, a kernel tbf, or a bare veth."""

import contextlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import IO, Optional, Union

from benchmarks.common import (BUILD, DEADLINE_SECONDS, Host, namespaces, plug, run,
                               turn_offloads_off, veth_pair)

RELAY = "test/bench/relay"
# More than any sender bursts, so that only the relay's queue drops.
DEVICE_PACKETS = 32000


@dataclass
class Record:
    """What the bottleneck saw. Each entry begins with the seconds since the start."""
    waits: list[tuple[float, float]] = field(default_factory=list)
    overflows: list[tuple[float, float]] = field(default_factory=list)
    lateness: list[tuple[float, float]] = field(default_factory=list)


@dataclass
class Network:
    """Call start() as the flows begin, and sample() while they run. `record` is whole on exit."""
    near: Host
    far: Host
    start: Callable[[], None] = lambda: None
    sample: Callable[[float], None] = lambda seconds: None
    record: Record = field(default_factory=Record)


def rate_text(rate: float) -> str:
    return f"{rate / 1e9:g} Gb/s" if rate >= 1e9 else f"{rate / 1e6:g} Mb/s"


@dataclass(frozen=True)
class Emulated:
    """In bits a second, seconds and bytes. From `step` on, the later rate and round trip hold."""
    rate: float
    rtt: float
    jitter: float = 0
    loss: float = 0
    queue: Optional[float] = None
    step: float = 0
    later_rate: Optional[float] = None
    later_rtt: Optional[float] = None
    seed: int = 1

    @property
    def queue_bytes(self) -> float:
        """On a short path, a bandwidth-delay product would not hold one of TCP's batches."""
        return self.rate / 8 * max(self.rtt, 0.01) if self.queue is None else self.queue

    def __str__(self) -> str:
        parts = [rate_text(self.rate), f"{self.rtt * 1e3:g} ms",
                 self.jitter and f"{self.jitter * 1e3:g} ms of jitter",
                 self.loss and f"{self.loss * 100:g}% loss",
                 self.queue and f"{self.queue / 1e3:.0f} kB of queue",
                 self.later_rate and f"then {rate_text(self.later_rate)}",
                 self.later_rtt and f"then {self.later_rtt * 1e3:g} ms"]
        return ", ".join(part for part in parts if isinstance(part, str))

    @contextlib.contextmanager
    def network(self, seconds: float) -> Iterator[Network]:
        # The relay outlasts the flows, which would fail if its devices went away.
        settings = [seconds + DEADLINE_SECONDS, self.seed, self.rate, self.rtt, self.queue_bytes,
                    self.jitter, self.loss, self.step, self.later_rate or self.rate,
                    self.later_rtt or self.rtt]
        with namespaces("198.18.0.1", "198.18.0.2") as (near, far), \
                tempfile.TemporaryFile("w+") as log, \
                subprocess.Popen([*near.prefix, BUILD / RELAY, *map(str, settings)],
                                 stdin=subprocess.PIPE, stdout=log, text=True) as relay:
            try:
                while " far:" not in run(*near.prefix, "ip", "link"):
                    if relay.poll() is not None:
                        sys.exit("the relay did not start")
                    time.sleep(0.01)
                near.configure(f"link set far netns {far.name}")
                for host, device in (near, "near"), (far, "far"):
                    # Router solicitations would shift the seeded draws.
                    run(*host.prefix, "sysctl", "-ew", f"net.ipv6.conf.{device}.disable_ipv6=1")
                    run(*host.prefix, "tc", "qdisc", "add", "dev", device, "root", "noqueue")
                    host.configure(f"link set {device} txqueuelen {DEVICE_PACKETS}",
                                   f"address add {host.address}/24 dev {device}",
                                   f"link set {device} up")
                network = Network(near, far, start=lambda: print(file=relay.stdin, flush=True))
                yield network
                relay.communicate()
                if relay.returncode:
                    sys.exit("the relay failed")
            finally:
                relay.kill()
            read_log(log, network.record)


def read_log(log: IO[str], record: Record) -> None:
    log.seek(0)
    for line in log:
        arrival, wait, lateness = (int(word) / 1e9 for word in line.split())
        record.overflows.append((arrival, wait < 0))
        if wait >= 0:
            record.waits.append((arrival, wait))
            record.lateness.append((arrival, lateness))


@dataclass(frozen=True)
class Tbf:
    """It is on a router, since a queue on the sender's own host would hold its sockets back."""
    rate: float
    queue: float = 1e6

    def __str__(self) -> str:
        return f"`tbf` of {rate_text(self.rate)}, {self.queue / 1e3:.0f} kB of queue"

    @contextlib.contextmanager
    def network(self, _seconds: float) -> Iterator[Network]:
        with namespaces("198.18.0.1", "198.18.1.1", "") as (near, far, router):
            for i, host in enumerate([near, far]):
                plug(host, router, f"port{i}", f"198.18.{i}.254")
                host.configure(f"route add 198.18.0.0/16 via 198.18.{i}.254")
                turn_offloads_off(host, "eth0")
            run(*router.prefix, "sysctl", "-w", "net.ipv4.ip_forward=1")
            run(*router.prefix, "tc", "qdisc", "add", "dev", "port1", "root", "tbf", "rate",
                f"{self.rate:.0f}bit", "burst", "64kb", "limit", f"{self.queue:.0f}")
            record = Record()

            def sample(seconds: float) -> None:
                listing = run("tc", "-n", router.name, "-s", "-j", "qdisc", "show", "dev", "port1")
                record.waits.append((seconds, json.loads(listing)[0]["backlog"] * 8 / self.rate))

            yield Network(near, far, sample=sample, record=record)


class Bare:
    def __str__(self) -> str:
        return "A bare veth"

    @contextlib.contextmanager
    def network(self, _seconds: float) -> Iterator[Network]:
        with veth_pair() as (near, far):
            yield Network(near, far)


Route = Union[Emulated, Tbf, Bare]
