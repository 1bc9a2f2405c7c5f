"""A release's examples, compiled with its headers, run on today's libraries."""

import contextlib
import os
import re
import shutil
import subprocess
import uuid

import pytest

from harness import DEADLINE_SECONDS, plan, stage
from release import EXAMPLES


class Examples:
    """Copies, from which the paths that lead to the release's own libraries lead nowhere."""

    def __init__(self, old, new, directory):
        self.directory = directory
        libraries = f"{new.build}/lib/weft:{new.build}/lib/pipeline"
        self.env = {**os.environ, "LD_LIBRARY_PATH": libraries, "LD_BIND_NOW": "1"}
        for name in EXAMPLES:
            shutil.copy(old.build / "app/examples" / name, directory)

    def run(self, name, *arguments, **variables):
        result = subprocess.run([self.directory / name, *arguments], env=self.env | variables,
                                capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        assert result.returncode == 0, result.stderr
        return result.stdout

    @contextlib.contextmanager
    def server(self, name, *arguments):
        with subprocess.Popen([self.directory / name, *arguments], env=self.env,
                              stderr=subprocess.PIPE, text=True) as server:
            try:
                assert any("listening on port" in line for line in server.stderr)
                yield
                server.terminate()
                said = server.communicate(timeout=DEADLINE_SECONDS)[1]
                assert server.returncode == 0, said
            finally:
                server.kill()


@pytest.fixture(scope="session")
def examples(old, new, tmp_path_factory):
    return Examples(old, new, tmp_path_factory.mktemp("examples"))


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_loader_takes_todays_libraries(examples, new, name):
    found = re.findall(r"libweft\S* => (.*)", examples.run(name, LD_TRACE_LOADED_OBJECTS="1"))
    assert found and all(path.startswith(f"{new.build}/lib/") for path in found)


def test_echo_returns_every_message(examples, address):
    messages = ["hello", "", "x" * 100_000, *map(str, range(1000))]
    with examples.server("echo-server", "socket", address, "17400"):
        echoes = examples.run("echo-client", "socket", "127.0.0.1", f"{address}:17400", *messages)
    assert echoes.splitlines() == messages


def test_the_store_keeps_values_on_its_shards(examples, address):
    values = {f"key {number}": f"value {number}" for number in range(30)}
    client = "kv-client", "socket", "127.0.0.1", address, "17400"
    with examples.server("kv-server", "socket", address, "17400", "2"):
        examples.run(*client, *(word for pair in values.items() for word in ("set", *pair)))
        got = examples.run(*client, *(word for key in values for word in ("get", key)))
    assert got.splitlines() == list(values.values())


def test_an_application_with_its_own_eal_gets_its_echoes(examples):
    device = f"net_memif0,socket=weft-release-{uuid.uuid4().hex},role="
    cpus = ",".join(map(str, os.sched_getaffinity(0)))
    with examples.server("echo-server", device + "server", "198.18.0.2/24", "7"):
        said = examples.run("own-eal", "--lcores", f"(0,1)@({cpus})", "--no-huge", "-m", "256",
                            "--no-pci", "--no-shconf", "--no-telemetry", "--vdev",
                            device + "client", "--", "198.18.0.1/24", "198.18.0.2:7")
    assert "100 echoes on lcore 1," in said


@pytest.mark.parametrize("invert", [False, True])
def test_a_custom_stage_gets_its_keys_and_messages(examples, runner, tmp_path, invert):
    lines = [f"{'error' if number % 3 else 'fine'} {number}\n" for number in range(1000)]
    (tmp_path / "in").write_text("".join(lines))
    runner(examples.directory / "custom-stage", env=examples.env).run(plan([
        stage("read", path=tmp_path / "in", format="lines"),
        stage("grep", text="error", invert=invert),
        stage("write", path=tmp_path / "out", format="lines")]))
    kept = [line for line in lines if ("error" in line) != invert]
    assert (tmp_path / "out").read_text() == "".join(kept)
