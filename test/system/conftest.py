"""Fixtures for the system tests, which run the programs in $WEFT_BUILD (default build/)."""

import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness", "network")

from harness import ROOT, Loopback, Weft  # noqa: E402
from network import Namespace, Network  # noqa: E402

sys.path.append(str(ROOT / "scripts"))

from benchmarks.networks import Emulated  # noqa: E402


def pytest_configure(config):
    config.addinivalue_line("markers", "threads: crosses lcores, and is run under ThreadSanitizer")
    config.addinivalue_line("markers", "any_mpi: scripts/test-mpis runs it with each MPI")
    config.addinivalue_line("markers", "mpi: runs programs that are not built with sanitizers")
    config.addinivalue_line("markers", "slow: waits for long, and so starts first")
    config.addinivalue_line("markers", "plain: checks less when sanitized, so runs both ways")


def pytest_collection_modifyitems(items):
    for item in items:
        if "sanitized" in item.fixturenames:
            item.add_marker("plain")
    items.sort(key=lambda item: not item.get_closest_marker("slow"))


@pytest.fixture(scope="session")
def build_dir():
    path = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
    if not (path / "build.ninja").exists():
        pytest.fail(f"{path} holds no build: run scripts/build, or set WEFT_BUILD")
    return path


@pytest.fixture(scope="session")
def sanitized(build_dir):
    options = json.loads((build_dir / "meson-info/intro-buildoptions.json").read_text())
    sanitizers = next(option["value"] for option in options if option["name"] == "b_sanitize")
    return "address" in sanitizers


@pytest.fixture
def network(monkeypatch):
    leaks = ROOT / "test/leaks.supp"
    monkeypatch.setenv("LSAN_OPTIONS", f'suppressions="{leaks}":print_suppressions=0')
    network = Network()
    yield network
    network.close()


@pytest.fixture
def emulation(build_dir):
    """Skips the test unless it can emulate a path."""
    if missing := [tool for tool in ("ip", "setpriv", "socat", "ss", "sysctl", "tc")
                   if not shutil.which(tool)]:
        pytest.skip(f"an emulated path needs {', '.join(missing)}")
    if not os.access("/dev/net/tun", os.R_OK | os.W_OK):
        pytest.skip("an emulated path needs /dev/net/tun")
    # This skips the test where namespaces cannot be made.
    Namespace().close()


@pytest.fixture
def lossy_path(emulation):
    with Emulated(100e6, rtt=0.02, loss=0.01).network(600) as path:
        path.start()
        yield path


@pytest.fixture
def weft(build_dir, tmp_path):
    runner = Weft(build_dir / "app/weft/weft", tmp_path)
    yield runner
    runner.end_all()


@pytest.fixture
def ordinary_weft(build_dir):
    """Runs without privileges, from a copy, as the build may lie where nobody else can reach it."""
    nobody = pwd.getpwnam("nobody")
    identity = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    with tempfile.TemporaryDirectory() as name:
        home = Path(name)
        home.chmod(0o777)
        for path in "app/weft/weft", "lib/weft/libweft.so.0", "lib/pipeline/libweft-pipeline.so.0":
            shutil.copy(build_dir / path, home)
        runner = Weft(home / "weft", home, env={**os.environ, "LD_LIBRARY_PATH": name},
                      **(identity if os.geteuid() == 0 else {}))
        yield runner
        runner.end_all()


@pytest.fixture(scope="session")
def captures():
    if not os.environ.get("WEFT_TEST_DATA"):
        pytest.skip("WEFT_TEST_DATA does not name the public test data")
    return Path(os.environ["WEFT_TEST_DATA"]).resolve() / "captures"


@pytest.fixture
def port():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@pytest.fixture
def socket_folder():
    """A socket's path must be short, which tmp_path is not."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def loopback(weft, port):
    return Loopback(weft, port)


@pytest.fixture
def place(monkeypatch):
    """Where weft-ctl finds this test's processes, and no others."""
    with tempfile.TemporaryDirectory() as name:
        monkeypatch.setenv("WEFT_RUNTIME_DIR", name)
        monkeypatch.setenv("RUNTIME_DIRECTORY", name)
        yield Path(name)


@pytest.fixture
def ctl(build_dir, place):
    def ctl(*arguments, status=0):
        result = subprocess.run([build_dir / "app/ctl/weft-ctl", *map(str, arguments)],
                                capture_output=True, encoding="utf-8", timeout=120)
        assert result.returncode == status, result.stderr
        if status:
            return result.stderr
        return json.loads(result.stdout) if "--json" in arguments else result.stdout

    ctl.rows = lambda topic: [{**row, **row["totals"], **row["levels"]}
                              for process in ctl(topic, "--json") for row in process[topic]]
    return ctl
