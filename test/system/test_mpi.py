"""Programs that nobody here wrote, and test/mpi, over the libfabric provider."""

import os
import re
import subprocess
import uuid
from pathlib import Path

import pytest

from cluster import Cluster
from harness import DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.mpi

LOSS = {"FI_WEFT_IMPAIR": "loss=0.01"}
FEATURES = ["bsend", "ssend", "probe", "wildcards", "cancel", "truncation", "flood", "one-sided"]


@pytest.fixture
def cluster(network, tmp_path, build_dir):
    if not (build_dir / "test/mpi/mpi-features").exists():
        pytest.skip("MPI tests need libfabric-dev and libopenmpi-dev")
    return Cluster(network, tmp_path, build_dir / "app/mpirun/weft-mpirun", offloads=True)


@pytest.fixture
def features(cluster, build_dir):
    def features(*names, **keys):
        log = cluster.run(build_dir / "test/mpi/mpi-features", *names, **keys)
        assert keys.get("status") or re.findall(r"passed (\S+)", log) == list(names)
        return log

    return features


def memif():
    """The two ranks share a host."""
    device = f"net_memif0,socket=weft-{uuid.uuid4().hex},role="
    return {"FI_WEFT_DEVICE": f"{device}server;{device}client", "FI_WEFT_ADDRESS": "198.19.0.1/24"}


def settings_for(link, cluster):
    if link == "memif":
        del cluster.hosts[1:]
    return {"clean": {}, "lossy": LOSS, "memif": memif()}[link]


def expect_carried(cluster, ranks, link):
    assert len(cluster.counted("segments_received")) == ranks
    assert min(cluster.counted("segments_received")) > 1000
    assert len(cluster.counted("impair_lost")) == (ranks if link == "lossy" else 0)


@pytest.mark.parametrize("mode", ["msg", "tagged"])
def test_fi_pingpong_checks_its_data_at_all_sizes(cluster, build_dir, mode):
    command = ["fi_pingpong", "-p", "weft", "-e", "rdm", "-c", "-m", mode, "-S", "all", "-I", "2"]
    env = {**os.environ, "FI_PROVIDER_PATH": str(build_dir / "lib/fabric")}
    near, far = cluster.hosts
    with subprocess.Popen([*far.prefix, *command], env=env, stdout=subprocess.DEVNULL) as server:
        try:
            wait_until(lambda: far.run("ss", "-Htln"), "the server listens")
            rows = near.run(*command, far.address[4], env=env).splitlines()
            assert server.wait(DEADLINE_SECONDS) == 0
        finally:
            server.kill()
    assert len(rows) > 40 and rows[-1].split()[0] == "6m"


@pytest.mark.parametrize("link", ["clean", "lossy", "memif"])
def test_netpipe_finds_every_byte_intact(cluster, link):
    log = cluster.run("NPopenmpi", "-i", "-n", 3, "-u", 2 << 20, **settings_for(link, cluster))
    assert log.count("Integrity check passed") > 30 and "failed" not in log
    expect_carried(cluster, 2, link)


@pytest.mark.parametrize("ranks, link", [(2, "clean"), (2, "lossy"), (4, "clean"), (4, "lossy"),
                                         (2, "memif")])
def test_hpcc_succeeds(cluster, tmp_path, ranks, link):
    text = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    text = re.sub(r"\d+( +Ps)", rf"{ranks // 2}\1", re.sub(r"\d+( +Ns)", r"300\1", text))
    (tmp_path / "hpccinf.txt").write_text(text)
    cluster.run("hpcc", ranks=ranks, **settings_for(link, cluster))
    report = (tmp_path / "hpccoutf.txt").read_text()
    assert "Success=1" in report and f"CommWorldProcs={ranks}" in report and "FAILED" not in report
    assert set(re.findall(r"RandomAccess\w*_Errors=(\d+)", report)) == {"0"}
    expect_carried(cluster, ranks, link)


def test_every_kind_of_send_and_match_works_with_faults_and_a_key(features, build_dir, tmp_path):
    subprocess.run([build_dir / "app/ctl/weft-ctl", "keygen", tmp_path / "key"], check=True)
    features(*FEATURES, FI_WEFT_KEY_FILE=str(tmp_path / "key"),
             FI_WEFT_IMPAIR="loss=0.01,reorder=0.01,duplicate=0.01,corrupt=0.01")


def test_one_ranks_flood_does_not_stop_another(features):
    log = features("bystander", ranks=3, FI_WEFT_UNEXPECTED_LIMIT="1MiB")
    assert "have reached FI_WEFT_UNEXPECTED_LIMIT" in log


def test_two_programs_on_two_hosts_run_without_a_warning(cluster, build_dir):
    program = build_dir / "test/mpi/mpi-features", "cancel"
    log = cluster.run(*program, ":", "--host", cluster.hosts.pop().name, "-np", 1, *program,
                      ranks=1, FI_LOG_LEVEL="warn")
    assert log == "passed cancel\n"


def test_a_message_may_be_over_two_gibibytes(features):
    features(*FEATURES, "huge")


@pytest.mark.slow
def test_a_rank_that_is_silent_for_a_minute_lives_and_repairs_its_losses(features, cluster):
    features("silent", FI_WEFT_IMPAIR="loss=0.2")
    assert max(cluster.counted("retransmissions")) > 20


def test_a_dead_rank_is_an_error_and_not_a_hang(features):
    log = features("dead", status=3, FI_WEFT_TIMEOUT="3s")
    assert "the receive failed" in log and "timed out" in log


def test_a_job_that_cannot_use_weft_fails_and_says_why(features):
    log = features("cancel", status=1, FI_WEFT_IFACE="nowhere0", FI_LOG_LEVEL="warn")
    assert 'FI_WEFT_IFACE: "nowhere0" is no interface' in log and "passed" not in log
