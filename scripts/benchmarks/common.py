"""Building, installing, and two hosts on a veth pair."""

import contextlib
import os
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD") or ROOT / "build").resolve()
DEADLINE_SECONDS = 120


def run(*command: object, text_in: str = "", timeout: Optional[float] = DEADLINE_SECONDS) -> str:
    result = subprocess.run([str(word) for word in command], input=text_in, text=True,
                            capture_output=True, timeout=timeout)
    if result.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{result.stdout}{result.stderr}")
    return result.stdout


def prepare(*needs: str, targets: Sequence[str] = ()) -> None:
    """Installs what is missing, and builds. Each need is as for `need` in common.sh.

    In a build that WEFT_BUILD names, only `targets` are brought up to date.
    """
    if os.geteuid():
        sys.exit("network namespaces need root")
    if len(os.sched_getaffinity(0)) < 2:
        sys.exit("each end needs a CPU of its own")
    # Leaving by an exception removes the namespaces.
    for number in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
        signal.signal(number, lambda *_: sys.exit("stopped"))
    script = "".join(f"need {need}; " for need in needs)
    subprocess.run(["bash", "-ec", f'source "$0"; {script}install_missing',
                    ROOT / "scripts/common.sh"], check=True)
    if not os.environ.get("WEFT_BUILD"):
        subprocess.run([ROOT / "scripts/build"], check=True)
        if targets:
            # The build may have been set up before the libraries that they need were there.
            run("meson", "setup", "--reconfigure", BUILD, ROOT)
    if targets:
        run("ninja", "-C", BUILD, *targets, timeout=None)


def spread(values: Sequence[float], unit: str = "") -> str:
    """The median, then the range."""
    low, middle, high = min(values), statistics.median(values), max(values)
    digits = 2 if middle < 10 else 1 if middle < 100 else 0
    return f"{middle:.{digits}f}{unit} ({low:.{digits}f}–{high:.{digits}f})"


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = [" ".join(["|", *(f"{cell} |".lstrip() for cell in row)]) for row in (headings, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(headings), *lines[1:], ""])


def draw(name: str, width: int, height: int, script: str) -> None:
    """Runs a gnuplot script into a file in doc/."""
    subprocess.run(["gnuplot"], encoding="utf-8", cwd=ROOT / "doc", check=True, input=(
        f'set terminal svg size {width},{height} background "white" font "sans,12" noenhanced\n'
        f'set output "{name}"\n{script}'))


@dataclass
class Host:
    name: str
    address: str
    cpu: int

    @property
    def prefix(self) -> list[str]:
        return ["setpriv", "--pdeathsig", "KILL", "ip", "netns", "exec", self.name]

    def configure(self, *commands: str) -> None:
        run(*self.prefix, "ip", "-batch", "-", text_in="\n".join(commands) + "\n")


@contextlib.contextmanager
def namespaces(*addresses: str) -> Iterator[list[Host]]:
    """Hosts with no route out, that take this process's CPUs in turn."""
    cpus = sorted(os.sched_getaffinity(0))
    hosts = [Host(f"weft-bench-{os.getpid()}-{i}", address, cpus[i % len(cpus)])
             for i, address in enumerate(addresses)]
    with contextlib.ExitStack() as stack:
        for host in hosts:
            run("ip", "netns", "add", host.name)
            stack.callback(run, "ip", "netns", "delete", host.name)
            host.configure("link set lo up")
        yield hosts


def plug(host: Host, other: Host, port: str, port_address: str) -> None:
    """A veth pair from the host's eth0 to the other's port."""
    host.configure(f"link add eth0 type veth peer name {port} netns {other.name}")
    for end, name, address in (host, "eth0", host.address), (other, port, port_address):
        end.configure(f"address add {address}/24 dev {name}", f"link set {name} up")
    for end, name in (host, "eth0"), (other, port):
        while "state UP" not in run(*end.prefix, "ip", "link", "show", name):
            time.sleep(0.05)


def turn_offloads_off(host: Host, interface: str) -> None:
    """What leaves by it is then cut into packets."""
    for offload in "tso", "gso", "tx-udp-segmentation":
        run(*host.prefix, "ethtool", "-K", interface, offload, "off")


@contextlib.contextmanager
def veth_pair(tcp_algorithm: str = "cubic") -> Iterator[tuple[Host, Host]]:
    """TCP's congestion control is set, since the host's default can halve its rate."""
    with namespaces("198.18.0.1", "198.18.0.2") as (near, far):
        plug(near, far, "eth0", far.address)
        for host in near, far:
            host.configure(f"route replace 198.18.0.0/24 dev eth0 congctl {tcp_algorithm}")
        yield near, far
