"""weft-rsh, through a real sshd and with real clients."""

import contextlib
import os
import re
import signal
import subprocess
import time

import pytest

from harness import DEADLINE_SECONDS, MIB, digest, random_bytes, wait_for_size, wait_until
from network import run

from benchmarks.sshd import ALIAS, sshd

DATA = random_bytes(3 * MIB)


class Login:
    """Runs clients on the near host."""

    def __init__(self, near, far, environment, home):
        self.near, self.far, self.environment, self.home = near, far, environment, home
        self.processes = []
        self.idle_pids = self.pids()

    def start(self, *command, **keys):
        keys = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE,
                "env": self.environment, "cwd": self.home, **keys}
        self.processes.append(subprocess.Popen([*self.near.prefix, *command], **keys))
        return self.processes[-1]

    def run(self, *command, input=b"", **keys):
        process = self.start(*command, **keys)
        output, errors = process.communicate(input, DEADLINE_SECONDS)
        return process.returncode, output, errors

    def rsh(self, *words, **keys):
        return self.run("weft-rsh", *words, **keys)

    def ssh(self, *words, **keys):
        return self.run(*self.environment["WEFT_SSH"].split(), *words, **keys)

    def start_cat(self, *options):
        process = self.start("weft-rsh", *options, ALIAS, "cat")
        expect_echo(process)
        return process

    def pids(self):
        return {pid for host in (self.near, self.far)
                for pid in run("ip", "netns", "pids", host.name).split()}

    def expect_nothing_left(self):
        wait_until(lambda: self.pids() <= self.idle_pids, "every process has ended")


def expect_echo(process):
    process.stdin.write(b"still there\n")
    process.stdin.flush()
    assert process.stdout.readline() == b"still there\n", process.stderr.read()


def expect_end(process):
    assert process.communicate(b"last\n", DEADLINE_SECONDS) == (b"last\n", b"")
    assert process.returncode == 0


@contextlib.contextmanager
def logged_in(near, far, address, home):
    if not os.path.exists("/usr/sbin/sshd"):
        pytest.skip("this test needs openssh-server")
    with sshd(far.prefix, address, home) as environment:
        login = Login(near, far, environment, home)
        try:
            yield login
            login.expect_nothing_left()
        finally:
            for process in login.processes:
                process.kill()
                process.wait()


@pytest.fixture
def login(network, tmp_path, build_dir):
    near, far = network.host(0, offloads=True), network.host(1, offloads=True)
    with logged_in(near, far, far.address[4], tmp_path) as login:
        yield login


@pytest.fixture
def lossy_login(lossy_path, tmp_path):
    with logged_in(lossy_path.near, lossy_path.far, lossy_path.far.address, tmp_path) as login:
        yield login


def rsync(source, target, *options):
    return ["rsync", "-a", "--partial", "-e", "weft-rsh", *options, source, target]


def test_rsync_pushes_and_pulls_a_folder(lossy_login, tmp_path):
    files = {"large": DATA, "inner/a name": b"short", "inner/empty": b""}
    (tmp_path / "photos/inner").mkdir(parents=True)
    for name, data in files.items():
        (tmp_path / "photos" / name).write_bytes(data)
    assert lossy_login.run(*rsync("photos/", f"root@{ALIAS}:{tmp_path}/pushed/")) == (0, b"", b"")
    assert lossy_login.run(*rsync(f"{ALIAS}:{tmp_path}/pushed/", "pulled/")) == (0, b"", b"")
    for name, data in files.items():
        assert digest((tmp_path / "pulled" / name).read_bytes()) == digest(data)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_rsync_resumes_after_a_kill(lossy_login, tmp_path, number):
    (tmp_path / "in").write_bytes(DATA)
    (tmp_path / "out").mkdir()
    copy = "in", f"{ALIAS}:{tmp_path}/out/"
    first = lossy_login.start(*rsync(*copy, "--bwlimit=600"), start_new_session=True)
    wait_until(lambda: any(path.stat().st_size >= MIB / 2 for path in (tmp_path / "out").iterdir()),
               "a part has arrived")
    os.killpg(first.pid, number)
    killed = time.monotonic()
    lossy_login.expect_nothing_left()
    assert time.monotonic() - killed < 60, "the far end has waited for its timeout"
    status, report, _ = lossy_login.run(*rsync(*copy, "--stats", "--no-human-readable"))
    assert status == 0 and int(re.search(rb"Matched data: (\d+)", report)[1]) > MIB / 4
    assert digest((tmp_path / "out/in").read_bytes()) == digest(DATA)


def test_tar_goes_through_a_pipe_and_a_far_failure_comes_back(lossy_login, tmp_path):
    (tmp_path / "in").write_bytes(DATA)
    (tmp_path / "out").mkdir()
    script = f'tar -c in | weft-rsh {ALIAS} tar -x -C "$0"'
    assert lossy_login.run("sh", "-c", script, tmp_path / "out") == (0, b"", b"")
    assert digest((tmp_path / "out/in").read_bytes()) == digest(DATA)
    status, _, errors = lossy_login.run("sh", "-c", script, tmp_path / "missing")
    assert status == 2 and b"missing: Cannot open" in errors and b"weft-rsh" not in errors


def test_a_command_does_what_it_does_through_ssh(login):
    for words in (["printf", "'[%s]'", "a  b", "'c  d'", "$HOME", "", b"\xff\xc3\xa9", "'${x} $$'"],
                  ["echo $0 $PWD; umask; tr a-z A-Z; echo errors >&2; exit 42"],
                  ["no-such-program"], ["-l", "root", "--", "id", "-un"],
                  ["echo", "x" * 100000, "| wc -c"], ["yes | head -n 1"],
                  ["exec >&- <&-; sleep 0.1; echo late >&2"]):
        assert login.rsh(ALIAS, *words, input=b"input") == login.ssh(ALIAS, *words, input=b"input")
    assert login.rsh(ALIAS, "kill -TERM $$") == (128 + signal.SIGTERM, b"", b"")
    assert login.rsh("-n", ALIAS, "wc -c", input=b"unread") == (0, b"0\n", b"")


def test_all_three_streams_carry_much_at_once(login):
    status, output, errors = login.rsh(ALIAS, "tee /dev/stderr", input=4 * DATA)
    assert (status, digest(output), digest(errors)) == (0, digest(4 * DATA), digest(4 * DATA))


def test_files_serve_as_standard_streams_and_a_failed_write_is_named(login, tmp_path):
    (tmp_path / "in").write_bytes(DATA)
    assert login.run("sh", "-c", f"weft-rsh {ALIAS} cat <in >out 2>&-") == (0, b"", b"")
    assert digest((tmp_path / "out").read_bytes()) == digest(DATA)
    status, _, errors = login.run("sh", "-c", f"weft-rsh {ALIAS} echo x >/dev/full")
    assert status == 255 and b"cannot write standard output: No space" in errors
    status, _, errors = login.run("sh", "-c", f"weft-rsh {ALIAS} cat </")
    assert (status, errors) == (255, b"weft-rsh: cannot read standard input: Is a directory\n")


@pytest.mark.parametrize("make", [os.pipe, os.openpty], ids=["pipe", "terminal"])
def test_a_reader_that_stalls_for_longer_than_the_timeout_loses_nothing(login, make):
    reader, writer = make()
    with open(reader, "rb") as output:
        process = login.start("weft-rsh", "--timeout=5s", ALIAS, f"head -c {3 * MIB} /dev/zero",
                              stdout=writer)
        os.close(writer)
        assert output.read(1) == b"\0"
        time.sleep(6)
        assert digest(output.read(3 * MIB - 1)) == digest(bytes(3 * MIB - 1))
    assert process.wait(DEADLINE_SECONDS) == 0


def test_git_finds_that_it_may_pass_a_port(login, tmp_path):
    run("git", "init", "-q", tmp_path / "origin")
    status, _, errors = login.run("git", "clone", f"ssh://{ALIAS}:22{tmp_path}/origin", "copy",
                                  env={**login.environment, "GIT_SSH_COMMAND": "weft-rsh"})
    assert status == 0, errors


def test_either_end_may_leave_a_stream_unread(login):
    assert login.run("sh", "-c", f"weft-rsh {ALIAS} yes | head -n 1") == (0, b"y\n", b"")
    assert login.run("sh", "-c", f"yes | weft-rsh {ALIAS} head -n 1") == (0, b"y\n", b"")


def test_the_end_of_the_output_comes_before_that_of_the_input(login):
    process = login.start("weft-rsh", ALIAS, "echo all; exec >&-; exit $(cat)")
    assert process.stdout.read() == b"all\n"
    process.communicate(b"7", DEADLINE_SECONDS)
    assert process.returncode == 7


def test_a_command_never_sees_the_end_of_an_input_that_was_cut(login, tmp_path):
    process = login.start("weft-rsh", ALIAS, f"cd {tmp_path}; cat >new; mv new out")
    process.stdin.write(b"part")
    process.stdin.flush()
    wait_for_size(tmp_path / "new", 4)
    process.terminate()
    assert process.wait(DEADLINE_SECONDS) == -signal.SIGTERM
    login.expect_nothing_left()
    assert not (tmp_path / "out").exists()


def test_what_a_command_puts_in_the_background_goes_on(login, tmp_path):
    script = f"cd {tmp_path}; (until [ -e go ]; do sleep 0.01; done; echo >done) >&- 2>&- &"
    assert login.rsh(ALIAS, script) == (0, b"", b"")
    (tmp_path / "go").touch()
    wait_for_size(tmp_path / "done", 1)


def test_the_key_is_new_and_the_traffic_is_encrypted(login, tmp_path):
    recorder = {**login.environment,
                "WEFT_SSH": f'f() {{ tee -a requests | {login.environment["WEFT_SSH"]} "$@"; }}; f'}
    with login.near.capture(tmp_path / "capture"):
        for _ in range(2):
            process = login.start("weft-rsh", ALIAS, "cat", env=recorder)
            expect_echo(process)
            keys = re.findall(rb"[0-9a-f]{64}", (tmp_path / "requests").read_bytes())
            shown = b""
            for pid in login.pids():
                for name in "cmdline", "environ":
                    with contextlib.suppress(OSError), open(f"/proc/{pid}/{name}", "rb") as file:
                        shown += file.read()
            assert b"--server" in shown and keys[-1] not in shown
            expect_end(process)
    assert len(set(keys)) == 2
    assert b"still there" not in (tmp_path / "capture").read_bytes()


def test_sessions_take_the_free_ports_of_a_range(login):
    sessions = [login.start_cat("--ports", "5000-5001") for _ in range(2)]
    assert login.far.has_udp_port(5000) and login.far.has_udp_port(5001)
    status, _, errors = login.rsh(ALIAS, "true",
                                  env={**login.environment, "WEFT_RSH_PORTS": "5000-5001"})
    assert status == 255
    assert b"weft-rsh: the far end has no free UDP port from 5000 to 5001" in errors
    for session in sessions:
        expect_end(session)


def test_noise_from_the_far_shell_and_a_jump_host_do_no_harm(login, tmp_path):
    (tmp_path / ".bashrc").write_text("printf 'no newline'")
    proxy = f"ProxyCommand=socat - TCP:{login.far.address[4]}:22"
    assert login.rsh("-o", proxy, "-o", "RequestTTY=force", "198.19.9.9", "exit 3")[0] == 3


def test_a_far_host_behind_a_nat_is_reached_by_its_name(login, network):
    outside = login.near.lan.address[4]
    network.router.run("nft", f"add table ip nat; add chain ip nat in {{ type nat hook prerouting "
                       f"priority 0; }}; add rule ip nat in ip daddr {outside} dnat to "
                       f"{login.far.address[4]}")
    login.near.ip(f"route add blackhole {login.far.address[4]}")
    assert login.rsh("-o", f"HostName={outside}", "alias", "echo hello") == (0, b"hello\n", b"")


def test_a_session_behind_a_nat_outlives_ssh_and_a_change_of_address(login, network):
    network.router.run("nft", "add table ip nat; add chain ip nat out { type nat hook postrouting "
                       "priority 100; }; add rule ip nat out oif lan1 masquerade random")
    login.far.ip("route del default")
    process = login.start_cat()
    wait_until(lambda: not login.far.run("ss", "-Htn", "state", "established"), "ssh has left")
    login.near.ip("address flush dev eth0", "address add 198.18.0.77/24 dev eth0",
                  f"route add default via {login.near.lan.address[4]}")
    expect_end(process)


@pytest.mark.slow
def test_a_session_outlasts_an_outage_of_a_minute(login, network):
    process = login.start_cat()
    network.router.add_rules("forward", cut=("", "drop"))
    process.stdin.write(b"sent meanwhile\n")
    process.stdin.flush()
    time.sleep(61)
    network.router.remove_rules()
    assert process.stdout.readline() == b"sent meanwhile\n"
    expect_end(process)


def test_a_longer_outage_ends_both_ends(login, network):
    process = login.start_cat("--timeout=5s")
    network.router.add_rules("forward", cut=("meta l4proto udp", "drop"))
    assert process.wait(DEADLINE_SECONDS) == 255
    assert f"the connection to {ALIAS} failed".encode() in process.stderr.read()


def test_blocked_udp_is_named_and_runs_nothing(login, network, tmp_path):
    network.router.add_rules("forward", cut=("meta l4proto udp", "drop"))
    status, _, errors = login.rsh(ALIAS, f"touch {tmp_path}/ran")
    assert status == 255 and b"UDP does not reach its port 61001" in errors
    assert not (tmp_path / "ran").exists()


def test_a_near_end_that_cannot_start_does_not_blame_the_network(login):
    status, _, errors = login.run("prlimit", "--nofile=13", "weft-rsh", ALIAS, "true")
    assert status == 255 and b"Too many open files" in errors and b"UDP" not in errors


@pytest.mark.parametrize("options, words", [
    (["--far-program", "/no/weft-rsh"], b"install Weft there"),
    (["-l", "nobody-at-all"], b"ssh could not log in to far"),
    (["-o", "StdinNull=yes"], b"the far end got no request"),
], ids=["no Weft", "no login", "no input"])
def test_a_far_end_that_does_not_start_is_named(login, options, words):
    status, output, errors = login.rsh(*options, ALIAS, "true")
    assert (status, output) == (255, b"") and words in errors


@pytest.mark.parametrize("words, complaint", [
    ([], "expected a host and a command"), (["host"], "for a terminal, use ssh"),
    (["-t", "host", "top"], "no option -t"), (["host", "-l"], "-l needs a value"),
    (["--ports", "9-1", "host", "true"], "expected a UDP port or a range"),
    (["--timeout", "soon", "host", "true"], "--timeout: expected"),
    (["--", "-oProxyCommand=x", "true"], "a host cannot start with"),
])
def test_a_mistake_is_named_before_any_login(build_dir, tmp_path, words, complaint):
    result = subprocess.run([build_dir / "app/rsh/weft-rsh", *words], capture_output=True,
                            text=True, env={**os.environ, "WEFT_SSH": f"touch {tmp_path}/ran; :"})
    assert result.returncode == 255 and complaint in result.stderr
    assert not (tmp_path / "ran").exists()


def test_a_missing_ssh_is_not_blamed_on_the_far_end(build_dir):
    result = subprocess.run([build_dir / "app/rsh/weft-rsh", "host", "true"], capture_output=True,
                            text=True, env={**os.environ, "WEFT_SSH": "no-such-ssh"})
    assert result.returncode == 255 and "there is no ssh here" in result.stderr
