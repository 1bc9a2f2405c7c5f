"""weft-perf -i through a terminal, and --cmdline-file."""

import json
import os
import pty
import re
import select
import subprocess
import termios

import pytest

from test_perf import DEADLINE_S, check_figures, finish, start  # noqa: F401

PROMPT = "weft> "
UP = "\x1b[A"
CTRL_D = "\x04"


class Terminal:
    def __init__(self, command):
        self.master, self.slave = pty.openpty()
        self.modes = termios.tcgetattr(self.slave)
        self.unread = ""
        self.process = subprocess.Popen(command, stdin=self.slave, stdout=self.slave,
                                        stderr=self.slave, start_new_session=True)

    def type(self, keys):
        os.write(self.master, keys.encode())

    def read_until(self, text):
        while text not in self.unread:
            assert select.select([self.master], [], [], DEADLINE_S)[0], self.unread
            self.unread += os.read(self.master, 65536).decode().replace("\r", "")
        before, _, self.unread = self.unread.partition(text)
        return before

    def run(self, command):
        """What the command prints."""
        self.type(command + "\r")
        self.read_until("\n")
        return self.read_until(PROMPT)

    def stats(self, port=0):
        text = self.run(f"show port stats {port}")
        return {name: int(value) for name, value in re.findall(r"([\w/-]+): +(\d+)", text)}

    def await_stats(self, condition):
        while not condition(stats := self.stats()):
            assert self.process.poll() is None
        return stats

    def ends_with(self, status):
        assert self.process.wait(DEADLINE_S) == status
        assert termios.tcgetattr(self.slave) == self.modes

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.master)
        os.close(self.slave)


@pytest.fixture
def prompt(build_dir):
    terminals = []

    def prompt(arguments):
        terminals.append(Terminal([build_dir / "app/perf/weft-perf", "-i", *arguments.split()]))
        terminals[-1].greeting = terminals[-1].read_until(PROMPT)
        return terminals[-1]

    yield prompt
    for terminal in terminals:
        terminal.close()


@pytest.fixture
def run_file(start, tmp_path):  # noqa: F811
    def run_file(content, arguments):
        (tmp_path / "commands").write_bytes(content)
        return finish(start(f"--link socket --cmdline-file commands {arguments}", cwd=tmp_path))

    return run_file


def test_prompt_completes_remembers_and_helps(prompt):
    terminal = prompt("--link socket")
    assert "fwd:       txonly" in terminal.run("sh\tconf\t")
    assert "fwd:       txonly" in terminal.run(UP)
    assert terminal.run("set fw\tpi\t") == ""
    assert "fwd:       pingpong" in terminal.run(UP + UP)
    assert "show port xstats all" in terminal.run("help")
    terminal.type("set b?")
    assert "burst" in terminal.read_until(PROMPT + "set b")
    assert "1 to 128" in terminal.run("urst 0")
    assert "'begin' is not a command; the nearest is" in terminal.run("begin")
    assert "pingpong or rpc, not 'io'" in terminal.run("set fwd io")
    assert "low or high" in terminal.run("set priority top")
    assert "at most 64MiB" in terminal.run("set size 1GiB")
    assert "size:      64\n" in terminal.run("show config")
    terminal.type(CTRL_D)
    terminal.ends_with(0)


def test_testpmds_commands_are_taken(prompt):
    terminal = prompt("")
    assert re.search(r"\n1 +\S+ +net_ring_server0 +net_ring +up",
                     terminal.run("show port summary all"))
    assert terminal.run("set txpkts 64,1000") == ""
    assert "not '64,'" in terminal.run("set txpkts 64,")
    assert "size 1064 B" in terminal.run("start tx_first")
    terminal.await_stats(lambda stats: stats["TX-messages"] > 0)
    terminal.run("stop")
    sent = list(map(int, re.findall(r"TX-messages: (\d+)", terminal.run("show fwd stats all"))))
    assert sent[0] > 0 and sent[2] == sent[0] + sent[1]
    terminal.run("clear fwd stats all")
    assert terminal.run("show fwd stats all").count("TX-messages: 0") == 3
    terminal.type("exit\n")
    terminal.ends_with(0)


def test_unknown_command_is_answered_with_the_nearest(prompt):
    terminal = prompt("--link socket")
    for typed, nearest in [("strat", "start"), ("show port stats", "show port stats all"),
                           ("set sise 100", "set size 100"), ("SHOW  latncy", "show latency"),
                           ("show port xstat 1", "show port xstats 1"),
                           ("set loss", "set loss FRACTION"),
                           ("show config rxtx", "show config fwd"), ("stop now", "stop"),
                           ("port stop all", "stop"), ("set sise big", "set size BYTES")]:
        assert f"the nearest is '{nearest}'" in terminal.run(typed)


@pytest.mark.threads
def test_traffic_can_be_started_watched_changed_and_stopped(prompt):
    terminal = prompt("")
    assert "Driver name: net_ring" in terminal.run("show port info all")
    assert "No endpoints" in terminal.run("show endpoints")
    assert "No round trips" in terminal.run("show latency")
    for command in "set fwd rpc", "set size 100", "set burst 4", "set endpoints 3":
        assert terminal.run(command) == ""
    assert "rpc on ring: size 100 B" in terminal.run("start")
    assert "already started" in terminal.run("start")
    stats = terminal.await_stats(lambda stats: stats["RX-messages"] > 0)
    assert stats["RX-bytes"] == 100 * stats["RX-messages"] and stats["TX-lost"] == 0
    assert terminal.run("show endpoints").count(" connected ") == 2 * 3
    latencies = list(map(float, re.findall(r"([\d.]+) us", terminal.run("show latency"))))
    assert len(latencies) == 7 and 0 < latencies[0] and latencies == sorted(latencies)

    assert "loss 10%" in terminal.run("set loss 10%")
    terminal.await_stats(lambda stats: stats["TX-lost"] > 0 and stats["Retransmissions"] > 0)
    assert re.search(r"\nWeft( +[\d.]+){5} +0\n", terminal.run("stop"))
    client, server = terminal.stats(0), terminal.stats(1)
    assert client["TX-messages"] == server["RX-messages"] == client["RX-messages"]
    xstats = terminal.run("show port xstats all")
    for name in "rx_good_packets", "link_impair_lost", "worker0_retransmissions":
        assert re.search(rf"\n{name}: [1-9]", xstats)

    terminal.run("clear port stats all")
    assert terminal.stats()["TX-messages"] == 0
    assert "No round trips" in terminal.run("show latency")
    terminal.run("clear port xstats all")
    assert "\nlink_impair_lost: 0\n" in terminal.run("show port xstats 0")
    terminal.type("quit\r")
    terminal.ends_with(0)


def test_forwarding_modes_say_what_this_end_does(prompt):
    listener = prompt("--listen 0")
    client = prompt(f"--connect {listener.greeting.split()[-1]} --rate 1000")
    assert "the client chooses" in listener.run("set fwd echo")
    assert "no port 1" in client.run("show port stats 1")
    for mode, expected in {"txonly": (True, False), "rxonly": (False, True),
                           "echo": (True, True)}.items():
        for command in f"set fwd {mode}", "clear port stats all", "start", "stop":
            assert "Error" not in client.run(command)
        stats = client.stats()
        assert (stats["TX-messages"] > 0, stats["RX-messages"] > 0) == expected
    assert "p99" in listener.run("show latency")

    client.run("start")
    listener.run("stop")
    client.read_until("it has been stopped")
    client.read_until(PROMPT)
    assert "it has been stopped" in client.run("start")
    listener.run("start")
    assert "Started" in client.run("start")
    client.type("quit\r")
    client.ends_with(1)
    listener.process.terminate()
    listener.ends_with(0)


def test_file_comes_before_the_prompt(prompt, tmp_path):
    (tmp_path / "commands").write_text("set size 2KiB\nset fwd pingpong\nstart\n")
    terminal = prompt(f"--link memif --cmdline-file {tmp_path}/commands")
    assert "Started pingpong on memif: size 2048 B" in terminal.greeting
    terminal.process.terminate()
    terminal.read_until("messages/s")
    terminal.ends_with(0)


def test_without_a_prompt_the_test_starts_after_the_file(run_file):
    status, output, live = run_file(b"\xef\xbb\xbf# a test\r\nset fwd rpc\r\n\r\n\tset size 7 # B",
                                    "--time 0.3 --stats-period 0.01 --json")
    report = json.loads(output)
    assert (status, report["mode"], report["size"]) == (0, "rpc", 7)
    check_figures(report, "rpc", 7)
    assert "received/s" in live


def test_json_is_alone_on_standard_output_and_a_stopped_test_stays_stopped(run_file):
    status, output, shown = run_file(b"start\nsleep 10ms\nshow config\nstop\n", "--json")
    assert status == 0 and 0 < json.loads(output)["time"] < DEADLINE_S
    assert "fwd:       txonly" in shown


def test_file_with_one_size_is_no_mix(run_file, tmp_path):
    (tmp_path / "sizes").write_text("100\n")
    status, output, _ = run_file(b"set size-file sizes\nshow config\n", "--time 0.01")
    assert status == 0 and "size 100 B" in output and "mix" not in output


def test_quit_in_a_file_ends_it(run_file):
    status, output, _ = run_file(b"start\nsleep 10ms\nstop\nquit\nnonsense\n", "--csv")
    assert (status, len(output.splitlines())) == (0, 2)


@pytest.mark.parametrize("content, cause", [
    (b"set size 1\nset sise 2\n", "commands:2: 'set sise 2' is not a command"),
    (b"set loss 5\n", "commands:1: expected a fraction"),
    ("start\n".encode("utf-16"), "commands: expected text"),
])
def test_mistake_in_a_file_is_named_with_its_line(run_file, content, cause):
    status, output, complaints = run_file(content, "")
    assert (status, output) == (2, "")
    assert cause in complaints
