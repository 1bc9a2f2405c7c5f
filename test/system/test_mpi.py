"""Programs that nobody here wrote, and test/mpi, over the libfabric provider."""

import os
import re
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from cluster import Cluster
from harness import CONFIG, DEADLINE_SECONDS, wait_until

pytestmark = pytest.mark.mpi

LOSS = {"FI_WEFT_IMPAIR": "loss=0.01"}
FEATURES = ["bsend", "ssend", "probe", "mprobe", "wildcards", "cancel", "cancel-send", "truncation",
            "flood", "one-sided"]

# Each of these would give wrong data, or take the messages off Weft.
OTHER_TRANSPORTS = {"pml": "cm", "mtl": "ofi", "btl": "tcp,vader,self", "btl_ofi_mode": "0",
                    "mtl_ofi_provider_include": "weft", "btl_ofi_provider_include": "tcp",
                    "opal_common_ofi_provider_include": "tcp", "osc": "rdma"}


@pytest.fixture(autouse=True)
def open_mpi_4(build_dir):
    if not (build_dir / "test/mpi/mpi-features").exists() or not shutil.which("orted"):
        pytest.skip("MPI tests need libfabric-dev, and libopenmpi-dev of Open MPI 4")


@pytest.fixture
def cluster(network, tmp_path, build_dir):
    return Cluster(network, tmp_path, build_dir / "app/mpirun/weft-mpirun", offloads=True)


@pytest.fixture
def features(cluster, build_dir):
    def features(*names, **keys):
        log = cluster.run(build_dir / "test/mpi/mpi-features", *names, **keys)
        assert keys.get("status") or re.findall(r"passed (\S+)", log) == list(names)
        return log

    return features


@pytest.fixture
def datatypes(cluster, build_dir):
    return lambda **keys: cluster.run(build_dir / "test/mpi/mpi-datatypes", **keys)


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


@pytest.mark.parametrize("link", ["clean", "lossy", "memif"])
def test_datatypes_with_a_lower_bound_arrive_intact_by_every_call(datatypes, cluster, link):
    assert "140 of 140 right" in datatypes(**settings_for(link, cluster))
    expect_carried(cluster, 2, link)


@pytest.mark.parametrize("source", ["variables", "file"])
def test_a_sites_open_mpi_settings_do_not_change_the_route(datatypes, cluster, tmp_path, source):
    variables = {f"OMPI_MCA_{name}": value for name, value in OTHER_TRANSPORTS.items()}
    if source == "file":
        path = tmp_path / "mca-params.conf"
        path.write_text("".join(f"{name} = {value}\n" for name, value in OTHER_TRANSPORTS.items()))
        variables = {"OMPI_MCA_mca_base_param_files": str(path)}
    assert "140 of 140 right" in datatypes(**variables)
    expect_carried(cluster, 2, "clean")


@pytest.mark.parametrize("options", [["--mca", "pml", "cm"], ["--mca", "btl", "tcp,self"],
                                     ["-x", "OMPI_MCA_pml=cm"]], ids=" ".join)
def test_options_that_ask_for_another_route_are_refused(datatypes, options):
    assert " right" not in datatypes(options=options, status=1)


def test_a_flood_of_unmatched_messages_hides_none_behind_it(features):
    features("flood", "burst", FI_WEFT_UNEXPECTED_LIMIT="1MiB")


def test_small_sends_do_not_wait_for_their_receiver(features):
    features("stopped")


def test_two_programs_on_two_hosts_run_without_a_warning(cluster, build_dir):
    program = build_dir / "test/mpi/mpi-features", "cancel"
    log = cluster.run(*program, ":", "--host", cluster.hosts.pop().name, "-np", 1, *program,
                      ranks=1, FI_LOG_LEVEL="warn")
    assert log == "passed cancel\n"


@pytest.mark.parametrize("form", ["colon", "app file"])
def test_every_program_of_a_job_gets_the_key_and_the_route(cluster, tmp_path, form):
    """A rank that lacked either would send plain text."""
    show = ["-x", "OWN=own", "printenv", "FI_WEFT_KEY_FILE", "OMPI_MCA_btl", "OWN"]
    lines = [["--host", host.name, "-np", "1", *show] for host in cluster.hosts]
    (tmp_path / "app").write_text("".join(" ".join(line) + "\n" for line in lines))
    words = [*show, ":", *lines[1]] if form == "colon" else ["--app", tmp_path / "app"]
    log = cluster.run(*words, ranks=1, FI_WEFT_KEY_FILE="key")
    assert sorted(log.split()) == sorted(2 * ["key", "ofi,self", "own"])


def test_a_message_may_be_over_two_gibibytes(features):
    features(*FEATURES, "huge")


@pytest.mark.slow
def test_a_rank_that_is_silent_for_a_minute_lives_and_repairs_its_losses(features, cluster):
    features("silent", FI_WEFT_IMPAIR="loss=0.2")
    assert max(cluster.counted("retransmissions")) > 20


def test_a_dead_rank_is_an_error_and_not_a_hang(features):
    log = features("dead", status=1, FI_WEFT_TIMEOUT="3s")
    assert "timed out" in log and "passed" not in log


def test_a_job_that_cannot_use_weft_fails_and_says_why(features):
    log = features("cancel", status=1, FI_WEFT_IFACE="nowhere0", FI_LOG_LEVEL="warn")
    assert 'FI_WEFT_IFACE: "nowhere0" is no interface' in log and "passed" not in log


def test_all_ranks_of_a_host_share_one_served_port(network, tmp_path, build_dir, weft,
                                                   socket_folder):
    cluster = Cluster(network, tmp_path, build_dir / "app/mpirun/weft-mpirun", hosts=1)
    host, path = network.host(dpdk=True), socket_folder / "nic"
    server = weft.start(CONFIG / "serve.json", prefix=host.prefix, settings={
        "device": "net_af_packet0,iface=eth0", "address": host.address[4] + "/24", "socket": path})
    server.await_log("serving")
    log = cluster.run(build_dir / "test/mpi/mpi-features", "wildcards", "flood",
                      FI_WEFT_SHARED=str(path))
    assert re.findall(r"passed (\S+)", log) == ["wildcards", "flood"]
    server.popen.terminate()
    assert server.expect(0).report["links"]["nic"]["packets_relayed"] > 1000
