"""Programs that nobody here wrote, and test/mpi, over the libfabric provider.

scripts/test-mpis runs the tests that are marked `any_mpi` with other MPIs, and gives the folder of
the programs that it has built for them as WEFT_MPI_PROGRAMS.
"""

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
any_mpi = pytest.mark.any_mpi

LOSS = {"FI_WEFT_IMPAIR": "loss=0.01"}
FEATURES = ["bsend", "ssend", "probe", "mprobe", "wildcards", "cancel", "cancel-send", "truncation",
            "flood"]
ONE_SIDED = ["fences", "counters", "dynamic"]

# Each of these would give wrong data, or take the messages off Weft.
OTHER_TRANSPORTS = {"pml": "cm", "mtl": "ofi", "btl": "tcp,vader,self", "btl_ofi_mode": "0",
                    "mtl_ofi_provider_include": "weft", "btl_ofi_provider_include": "tcp",
                    "opal_common_ofi_provider_include": "tcp", "osc": "rdma"}


@pytest.fixture
def programs(build_dir):
    folder = Path(os.environ.get("WEFT_MPI_PROGRAMS", build_dir / "test/mpi"))
    if not (folder / "mpi-features").exists():
        pytest.skip("MPI tests need libfabric-dev and libopenmpi-dev")
    return folder


@pytest.fixture
def cluster(network, tmp_path, build_dir):
    return Cluster(network, tmp_path, build_dir / "app/mpirun/weft-mpirun", offloads=True)


@pytest.fixture
def checks(cluster, programs):
    def checks(program, *names, **keys):
        log = cluster.run(programs / f"mpi-{program}", *names, **keys)
        assert keys.get("fails") or re.findall(r"passed (\S+)", log) == list(names)
        return log

    return checks


@pytest.fixture
def features(checks):
    return lambda *names, **keys: checks("features", *names, **keys)


@pytest.fixture
def datatypes(cluster, programs):
    return lambda **keys: cluster.run(programs / "mpi-datatypes", **keys)


@pytest.fixture
def several_programs(cluster):
    if " 5.0.7" in subprocess.check_output(["mpirun", "--version"], text=True):
        pytest.skip("this mpirun loses its daemons in such a job, also without Weft")


def installed(program):
    return shutil.which(program) or pytest.skip(f"this test needs {program}")


def memif():
    """The two ranks share a host."""
    device = f"net_memif0,socket=weft-{uuid.uuid4().hex},role="
    return {"FI_WEFT_DEVICE": f"{device}server;{device}client", "FI_WEFT_ADDRESS": "198.19.0.1/24",
            "FI_WEFT_SHM": "0"}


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
    log = cluster.run(installed("NPopenmpi"), "-i", "-n", 3, "-u", 2 << 20,
                      **settings_for(link, cluster))
    assert log.count("Integrity check passed") > 30 and "check failed" not in log
    expect_carried(cluster, 2, link)


@pytest.mark.parametrize("ranks, link", [(2, "clean"), (2, "lossy"), (4, "clean"), (4, "lossy"),
                                         (2, "memif")])
def test_hpcc_succeeds(cluster, tmp_path, ranks, link):
    installed("hpcc")
    text = Path("/usr/share/doc/hpcc/examples/_hpccinf.txt").read_text()
    text = re.sub(r"\d+( +Ps)", rf"{ranks // 2}\1", re.sub(r"\d+( +Ns)", r"300\1", text))
    (tmp_path / "hpccinf.txt").write_text(text)
    cluster.run("hpcc", ranks=ranks, **settings_for(link, cluster))
    report = (tmp_path / "hpccoutf.txt").read_text()
    assert "Success=1" in report and f"CommWorldProcs={ranks}" in report and "FAILED" not in report
    assert set(re.findall(r"RandomAccess\w*_Errors=(\d+)", report)) == {"0"}
    expect_carried(cluster, ranks, link)


@any_mpi
def test_every_kind_of_send_and_match_works_with_faults_and_a_key(features, build_dir, tmp_path):
    subprocess.run([build_dir / "app/ctl/weft-ctl", "keygen", tmp_path / "key"], check=True)
    features(*FEATURES, FI_WEFT_KEY_FILE=str(tmp_path / "key"),
             FI_WEFT_IMPAIR="loss=0.01,reorder=0.01,duplicate=0.01,corrupt=0.01")


@any_mpi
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
def test_options_that_ask_for_another_route_are_refused(datatypes, cluster, options):
    if options[0] == "-x" and cluster.mpi != "openmpi4":
        pytest.skip("Open MPI 5 allows this, and its data is right")
    assert " right" not in datatypes(options=options, fails=True)


@any_mpi
def test_a_flood_of_unmatched_messages_hides_none_behind_it(features):
    features("burst", "long-first", FI_WEFT_UNEXPECTED_LIMIT="1MiB")
    features("overflow")


@any_mpi
@pytest.mark.parametrize("link", ["clean", "lossy"])
def test_every_kind_of_send_and_match_works(features, cluster, link):
    features(*FEATURES, **settings_for(link, cluster))
    expect_carried(cluster, 2, link)


@any_mpi
@pytest.mark.parametrize("ranks, link", [(2, "clean"), (2, "lossy"), (4, "clean"), (4, "lossy"),
                                         (2, "memif")])
def test_one_sided_calls_work(checks, cluster, ranks, link):
    checks("one_sided", *ONE_SIDED, ranks=ranks, **settings_for(link, cluster))
    assert sum(cluster.counted("segments_received")) > 1000 * ranks


@any_mpi
@pytest.mark.parametrize("link", ["clean", "lossy"])
def test_one_sided_calls_work_while_the_target_computes(checks, cluster, link):
    rdma = {"OMPI_MCA_osc_rdma_priority": "50"} if cluster.mpi == "openmpi4" else {}
    checks("one_sided", "fences", "counters", "computing", **rdma, **settings_for(link, cluster))
    expect_carried(cluster, 2, link)


@any_mpi
@pytest.mark.parametrize("link", ["clean", "lossy"])
def test_collectives_work_on_an_odd_number_of_ranks(checks, cluster, link):
    checks("groups", "collectives", "all-to-all", ranks=5, **settings_for(link, cluster))
    assert sum(cluster.counted("segments_received")) > 10000


@any_mpi
def test_ranks_of_one_host_send_no_packets(checks, cluster):
    del cluster.hosts[1:]
    checks("groups", "collectives", ranks=3)
    assert not cluster.counted("segments_sent")
    checks("one_sided", *ONE_SIDED, ranks=3)
    assert not cluster.counted("packets_sent", "link")


def test_mpi4py_runs_a_pool_of_workers(cluster):
    if subprocess.run(["/usr/bin/python3", "-c", "import mpi4py"]).returncode:
        pytest.skip("this test needs python3-mpi4py")
    script = Path(__file__).parents[1] / "mpi/pool.py"
    log = cluster.run("/usr/bin/python3", "-m", "mpi4py.futures", script)
    assert "lengths 1 100 1000000" in log


@any_mpi
def test_another_launcher_gets_the_route_in_its_environment(features, cluster):
    cluster.launcher += ["--exec", "mpirun"]
    # Like srun, mpirun is to pass everything on.
    names = ["FI_PROVIDER", "FI_PROVIDER_PATH", "FI_LOG_LEVEL"] * (cluster.mpi != "mpich")
    features(*FEATURES, options=[word for name in names for word in ("-x", name)])
    expect_carried(cluster, 2, "clean")


@any_mpi
@pytest.mark.parametrize("has_default_route", [True, False])
def test_a_bridge_with_the_same_address_on_each_host_is_passed_over(features, cluster,
                                                                    has_default_route):
    for host in cluster.hosts:
        host.ip("link add docker0 index 9000 type bridge", "link add veth0 type veth peer veth1",
                "link set veth0 master docker0 up", "link set veth1 up", "link set docker0 up",
                "address add 172.17.0.1/16 dev docker0",
                # The bridge comes first in the kernel's list.
                "link add eth1 link eth0 index 9001 type macvlan mode bridge",
                "address flush dev eth0", f"address add {host.address[4]}/24 dev eth1",
                "link set eth1 up",
                *[f"route add default via {host.lan.address[4]}"] * has_default_route)
    features("cancel")


def test_a_subnet_chooses_the_interface_and_a_failure_names_it(features, cluster):
    for number, host in enumerate(cluster.hosts):
        host.ip("link add veth0 type veth peer veth1", "link set veth0 up", "link set veth1 up",
                f"address add 198.19.{number}.1/24 dev veth0", "route add prohibit 198.19.0.0/16")
    features("cancel", FI_WEFT_IFACE="198.18.0.0/16")
    log = features("cancel", fails=True, FI_WEFT_IFACE="198.19.0.0/16", FI_WEFT_TIMEOUT="1s")
    assert "this end uses veth0, at 198.19." in log and "FI_WEFT_IFACE" in log


@any_mpi
@pytest.mark.slow
def test_ranks_that_are_suspended_resume(checks):
    assert "does not answer: it is stopped" in checks("groups", "suspended", ranks=4)


@any_mpi
def test_small_sends_do_not_wait_for_their_receiver(features):
    features("stopped")


@pytest.mark.usefixtures("several_programs")
def test_two_programs_on_two_hosts_run_without_a_warning(cluster, programs):
    program = programs / "mpi-features", "cancel"
    log = cluster.run(*program, ":", "--host", cluster.hosts.pop().name, "-np", 1, *program,
                      ranks=1, FI_LOG_LEVEL="warn")
    assert cluster.output == "passed cancel\n" and "libfabric" not in log


@pytest.mark.parametrize("form", ["colon", "app file"])
@pytest.mark.usefixtures("several_programs")
def test_every_program_of_a_job_gets_the_key_and_the_route(cluster, tmp_path, form):
    """A rank that lacked either would send plain text."""
    show = ["-x", "OWN=own", "printenv", "FI_WEFT_KEY_FILE", "OMPI_MCA_btl", "OWN"]
    lines = [["--host", host.name, "-np", "1", *show] for host in cluster.hosts]
    (tmp_path / "app").write_text("".join(" ".join(line) + "\n" for line in lines))
    words = [*show, ":", *lines[1]] if form == "colon" else ["--app", tmp_path / "app"]
    cluster.run(*words, ranks=1, FI_WEFT_KEY_FILE="key", FI_WEFT_SHM="0")
    assert sorted(cluster.output.split()) == sorted(2 * ["key", "ofi,self", "own"])


@any_mpi
def test_a_message_may_be_over_two_gibibytes(features):
    features(*FEATURES, "huge")


@pytest.mark.slow
def test_a_rank_that_is_silent_for_a_minute_lives_and_repairs_its_losses(features, cluster):
    features("silent", FI_WEFT_IMPAIR="loss=0.2")
    assert max(cluster.counted("retransmissions")) > 20


@any_mpi
def test_a_killed_rank_ends_the_job(features):
    assert "passed" not in features("killed", fails=True)


@any_mpi
def test_a_rank_that_is_frozen_for_the_timeout_is_an_error_and_not_a_hang(features):
    log = features("frozen", fails=True, FI_WEFT_TIMEOUT="3s")
    assert "timed out" in log and "passed" not in log


@any_mpi
def test_a_job_that_cannot_use_weft_fails_and_says_why(features):
    log = features("cancel", fails=True, FI_WEFT_IFACE="nowhere0", FI_LOG_LEVEL="warn")
    assert 'FI_WEFT_IFACE: "nowhere0" is no interface' in log and "passed" not in log


@any_mpi
def test_all_ranks_of_each_host_share_its_served_port(network, cluster, checks, weft,
                                                      socket_folder):
    servers = []
    for host in cluster.hosts:
        card = network.host(dpdk=True)
        servers.append(weft.start(CONFIG / "serve.json", prefix=card.prefix, settings={
            "device": "net_af_packet0,iface=eth0", "address": card.address[4] + "/24",
            "socket": socket_folder / host.name}))
        servers[-1].await_log("serving")
    # The hosts have one file system, so each has a socket of its own name.
    wrapper = cluster.directory / "on-own-card"
    wrapper.write_text(f'#!/bin/sh\nFI_WEFT_SHARED={socket_folder}/$(hostname) exec "$@"\n')
    wrapper.chmod(0o755)
    checks("one_sided", "fences", ranks=4, options=[wrapper])
    for server in servers:
        server.popen.terminate()
        assert server.expect(0).report["links"]["nic"]["packets_relayed"] > 1000
