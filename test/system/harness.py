"""Writing pipeline files, and running weft on them."""

import fcntl
import hashlib
import json
import random
import signal
import struct
import subprocess
import sys
import termios
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIG = ROOT / "config"
KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

# Nothing is expected to take this long, even sanitized on a loaded machine.
DEADLINE_SECONDS = 120

# The variables that a recipe has no default for.
REQUIRED_SETTINGS = {
    "serve.json": {"device": "net_null0", "address": "198.18.0.1/24", "socket": "nic"},
    "tunnel-recv.json": {"key_file": "none", "target": "80"},
    "tunnel-send.json": {"key_file": "none"},
}

SOCKETS = {"a": {"driver": "socket"}, "b": {"driver": "socket", "address": "127.0.0.1"}}
FAULTS = {"loss": 0.02, "reorder": 0.02, "duplicate": 0.01, "corrupt": 0.01}


def stage(kind, **keys):
    return {"type": kind, **keys}


def send(**keys):
    return stage("send", **{"link": "a", "to": "198.18.0.2:7400", **keys})


def recv(**keys):
    """One sender by default; peers=None runs until stopped."""
    keys = {"link": "b", "port": 7400, "peers": 1, **keys}
    return stage("recv", **{key: value for key, value in keys.items() if value is not None})


def rings(near="a", far="b", subnet=0, **keys):
    return {
        near: {"driver": "ring", "peer": far, "address": f"198.18.{subnet}.1/24", **keys},
        far: {"driver": "ring", "peer": near, "address": f"198.18.{subnet}.2/24", **keys},
    }


def plan(*pipelines, links=None):
    """Each pipeline is a list of stages, or a whole object."""
    pipelines = [each if isinstance(each, dict) else {"stages": each} for each in pipelines]
    return {"links": links or {}, "pipelines": pipelines}


def random_bytes(count, seed=1):
    return random.Random(seed).randbytes(count)


def digest(data):
    """Compared in place of long data, which pytest would try to print."""
    return len(data), hashlib.sha256(data).hexdigest()


def wait_until(condition, what):
    deadline = time.monotonic() + DEADLINE_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting until {what}"
        time.sleep(0.005)


def wait_for_size(path, size):
    wait_until(lambda: path.exists() and path.stat().st_size >= size, f"{path} has {size} bytes")


class Process:
    """One run of weft. Its messages and its report go to files."""

    def __init__(self, command, directory, name, **keys):
        self._log = directory / f"{name}.log"
        self._report = directory / f"{name}.report"
        keys.setdefault("stdin", subprocess.DEVNULL)
        with self._log.open("wb") as log:
            self.popen = subprocess.Popen(
                [*map(str, command), "--report", self._report], stderr=log, cwd=directory, **keys
            )

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def report(self):
        return json.loads(self._report.read_text())

    def counters(self, pipeline, index):
        return self.report["pipelines"][pipeline]["stages"][index]

    def feed(self, data):
        self.popen.stdin.write(data)
        self.popen.stdin.flush()

    def await_log(self, phrase):
        wait_until(lambda: phrase in self.log or self.popen.poll() is not None,
                   f"weft says: {phrase}")
        assert self.popen.poll() is None, self.log

    def status_field(self, name):
        lines = Path(f"/proc/{self.popen.pid}/status").read_text().splitlines()
        return next(line.split()[1] for line in lines if line.startswith(name + ":"))

    def peak_memory_bytes(self):
        return int(self.status_field("VmHWM")) * KIB

    def cpu_seconds(self):
        """Of all its threads, to the scheduler's precision and not the clock tick's."""
        tasks = Path(f"/proc/{self.popen.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e9

    def cpu_share(self, seconds):
        start, before = time.monotonic(), self.cpu_seconds()
        time.sleep(seconds)
        return (self.cpu_seconds() - before) / (time.monotonic() - start)

    def wait_until_running(self):
        wait_until(lambda: int(self.status_field("SigCgt"), 16) >> (signal.SIGTERM - 1) & 1,
                   "weft handles signals")

    def expect(self, status, *phrases):
        try:
            actual = self.popen.wait(DEADLINE_SECONDS)
        except subprocess.TimeoutExpired:
            actual = "still running"
        assert actual == status, self.log
        # The sanitizers also exit with status 1.
        assert "Sanitizer" not in self.log and "runtime error" not in self.log, self.log
        for phrase in phrases:
            assert phrase in self.log
        return self


class Weft:
    """Starts weft in a scratch directory, and ends whatever a test leaves running."""

    def __init__(self, program, directory, **popen_keys):
        self.popen_keys = popen_keys
        self.program = program
        self.directory = directory
        self.processes = []

    def start(self, pipelines, eal=(), prefix=(), settings=None, **keys):
        name = f"weft{len(self.processes)}"
        path = pipelines
        if isinstance(pipelines, dict):
            path = self.directory / f"{name}.json"
            path.write_text(json.dumps(pipelines, default=str))
        command = [*prefix, self.program, *([*eal, "--"] if eal else []), path]
        for variable, value in (settings or {}).items():
            command += ["--set", f"{variable}={value}"]
        self.processes.append(Process(command, self.directory, name, **self.popen_keys, **keys))
        return self.processes[-1]

    def run(self, pipelines, **keys):
        return self.start(pipelines, **keys).expect(0)

    def end_all(self):
        for process in self.processes:
            process.popen.kill()
            process.popen.wait()


def records(messages):
    return b"".join(len(message).to_bytes(4, "little") + message for message in messages)


def parse_records(data):
    messages, start = [], 0
    while start < len(data):
        end = start + 4 + int.from_bytes(data[start:start + 4], "little")
        assert end <= len(data)
        messages.append(data[start + 4:end])
        start = end
    return messages


def capture_of(packets, link_type=1):
    """A pcap file of (time in nanoseconds, bytes)."""
    return struct.pack("=IHHIIII", 0xa1b23c4d, 2, 4, 0, 0, 262144, link_type) + b"".join(
        struct.pack("=IIII", *divmod(at, 10 ** 9), len(data), len(data)) + data
        for at, data in packets)


class Loopback:
    """Receivers and senders in processes of their own, on one port."""

    # No pause of a loaded machine may look like a dead peer.
    TIMEOUT = f"{DEADLINE_SECONDS}s"

    def __init__(self, weft, port):
        self.weft = weft
        self.port = port
        self.to = f"127.0.0.1:{port}"

    def receive(self, sink, link=None, popen=None, **keys):
        """`keys` are the recv's."""
        links = {"b": {**SOCKETS["b"], **(link or {})}}
        source = recv(**{"port": self.port, "timeout": self.TIMEOUT, **keys})
        process = self.weft.start(plan([source, sink], links=links), **(popen or {}))
        process.wait_until_running()
        return process

    def send(self, source, link=None, popen=None, **keys):
        """`keys` are the send's. Standard input is a pipe."""
        links = {"a": {**SOCKETS["a"], **(link or {})}}
        sink = send(**{"to": self.to, "timeout": self.TIMEOUT, **keys})
        return self.weft.start(plan([source, sink], links=links),
                               **{"stdin": subprocess.PIPE, **(popen or {})})


def read(format="bytes", path="-", **keys):
    return stage("read", path=path, format=format, **keys)


def write(format="bytes", path="out", **keys):
    return stage("write", path=path, format=format, **keys)


def numbered_lines(start, end, name=b"line"):
    return b"".join(b"%s %d\n" % (name, number) for number in range(start, end))


def unread_bytes(pipe):
    return int.from_bytes(fcntl.ioctl(pipe, termios.FIONREAD, bytes(4)), sys.byteorder)
