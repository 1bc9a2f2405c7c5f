"""weft-ctl doctor, and start-up failures in its words. Both see only a made-up /sys."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import CONFIG, DEADLINE_SECONDS, plan, recv, rings, send, stage
from network import run

ADDRESS = "ffff:3b:00.0"
NIC = f"bus/pci/devices/{ADDRESS}"
PAGES = "kernel/mm/hugepages/hugepages-2048kB"
ADD_PAGES = f"echo 128 | tee /sys/{PAGES}/nr_hugepages"


class Machine:
    """One ENA, which the kernel has and uses, an IOMMU, and no hugepages."""

    def __init__(self, directory):
        self.sys = directory / "sys"
        self.put({f"{PAGES}/{name}_hugepages": 0 for name in ("nr", "free", "resv")})
        self.put({f"{NIC}/{name}": value for name, value in {
            "class": "0x020000", "vendor": "0x1d0f", "device": "0x0001", "subsystem_vendor": "0x0",
            "subsystem_device": "0x0", "numa_node": -1, "net/eth1/flags": "0x1003",
            "resource": "0x0 0x0 0x0\n" * 6}.items()})
        self.put({"class/iommu/dmar0": "", f"kernel/iommu_groups/4321/devices/{ADDRESS}": ""})
        (self.sys / NIC / "iommu_group").symlink_to("../../../../kernel/iommu_groups/4321")
        self.bind("ena")
        self.mounts = {f"/sys/{path}": self.sys / path for path in ("bus", "class", "kernel")}
        probe = subprocess.run([*self.prefix, "true"], capture_output=True, text=True)
        if probe.returncode:
            pytest.skip(f"cannot make a mount namespace: {probe.stderr.strip()}")

    def put(self, files):
        for name, text in files.items():
            (self.sys / name).parent.mkdir(parents=True, exist_ok=True)
            (self.sys / name).write_text(f"{text}\n")

    def bind(self, driver):
        (self.sys / NIC / "driver").unlink(missing_ok=True)
        if driver:
            (self.sys / NIC / "driver").symlink_to(f"../../drivers/{driver}")

    @property
    def prefix(self):
        """The mounts are read-only, and the network has only loopback."""
        script = ('while [ "$1" != -- ]; do mount --bind -o ro "$2" "$1" || exit; shift 2; done; '
                  'shift; exec "$@"')
        return ["unshare", "--mount", "--net", "sh", "-c", script, "sh",
                *(path for mount in self.mounts.items() for path in mount), "--"]


@pytest.fixture
def machine(tmp_path):
    return Machine(tmp_path)


@pytest.fixture
def doctor(build_dir, machine):
    def doctor(*options, status=0):
        command = [*machine.prefix, build_dir / "app/ctl/weft-ctl", "doctor", *options]
        result = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        assert (result.returncode, result.stderr) == (status, "")
        if not options:
            return result.stdout
        return {finding["check"]: finding for finding in json.loads(result.stdout)["findings"]}

    return doctor


@pytest.fixture
def failure(weft, machine):
    """What weft says when it cannot start on these links."""
    def failure(links, prefix=(), **keys):
        if isinstance(links, str):
            links = {"b": {"driver": "ethdev", "device": links, "address": "198.18.0.2/24"}}
        pipelines = plan([recv(), stage("discard")], links=links)
        log = weft.start(pipelines, prefix=[*machine.prefix, *prefix], **keys).expect(1).log
        # The EAL writes its fatal error to standard error by itself, past its log.
        assert "DPDK: " not in log and "EAL: " not in log.replace("EAL: FATAL: ", "")
        return log

    return failure


def test_the_text_and_the_json_say_the_same_and_the_caution_comes_first(doctor):
    findings, text = doctor("--json"), doctor()
    assert set(findings) == {"hugepages", "iommu", "nic", "driver", "rdma", "numa", "memlock",
                             "socket_buffers"}
    assert findings["hugepages"] == {
        "check": "hugepages", "subject": None, "status": "advice", "caution": None,
        "text": "no hugepages are reserved, and DPDK needs 64 MiB", "fix": ADD_PAGES}
    for finding in findings.values():
        assert all(finding[key] in text for key in ("text", "caution", "fix") if finding[key])
    assert text.index("eth1 is in use") < text.index(f"--bind vfio-pci {ADDRESS}")


def test_the_status_is_1_once_a_bound_nic_cannot_work(machine, doctor):
    machine.bind("vfio-pci")
    findings = doctor("--json", status=1)
    assert findings["hugepages"]["status"] == findings["nic"]["status"] == "problem"


@pytest.mark.parametrize("driver, eal", [("ena", []), ("ena", ["--no-huge"]), (None, ["--no-huge"]),
                                         ("vfio-pci", ["--no-huge"])])
def test_a_start_fails_in_the_doctors_words(machine, doctor, failure, driver, eal):
    machine.bind(driver)
    nic = doctor("--json", status=int(driver == "vfio-pci"))["nic"]
    log = failure(ADDRESS, eal=eal)
    assert nic["status"] != "ok"
    assert all(nic[key] in log for key in ("text", "caution", "fix") if nic[key])
    assert (ADD_PAGES in log) == (not eal)


@pytest.mark.parametrize("device, cause", [
    ("ffff:3b:00.1", "there is no PCI device ffff:3b:00.1"),
    ("eth7", "there is no device eth7"),
    ("net_af_packet0,iface=eth7", 'there is no interface "eth7"'),
    ("net_af_packet0", "needs an interface"),
])
def test_a_device_that_is_not_there_is_named(failure, device, cause):
    assert cause in failure(device)


def test_a_vmbus_nic_gets_physical_addresses_and_its_virtual_function(machine, weft, failure):
    uuid = "000d3a6e-4548-000d-3a6e-4548000d3a6e"
    links = {"b": {"driver": "ethdev", "device": uuid.upper(), "address": "198.18.0.2/24"}}
    path = weft.directory / "azure.json"
    path.write_text(json.dumps(plan([recv(), stage("discard")], links=links)))

    def eal_options():
        return subprocess.check_output([*machine.prefix, weft.program, "--check", path], text=True)

    assert f" -a vmbus:{uuid} -a 0000:00:00.0 --iova-mode=pa -m " in eal_options()
    for address, name in ("1111:00:02.0", "master"), ("2222:00:02.0", "flags"):
        machine.put({f"bus/VMBUS:00/{address}/net/eth9/{name}": ""})
        (machine.sys / "bus/pci/devices" / address).symlink_to(f"../../VMBUS:00/{address}")
    assert f" -a vmbus:{uuid} -a 2222:00:02.0 --iova-mode=pa -m " in eal_options()
    assert f"there is no VMBus NIC {uuid}" in failure(links)


@pytest.mark.parametrize("option, name, values", [
    ("--nofile", "open files", range(6, 60, 2)),
    ("--as", "ulimit -v", [kib << 10 for kib in (200000, 210000, 400000, 800000, 900000, 1000000)]),
    ("--data", "ulimit -d", [mib << 20 for mib in (20, 40, 400, 700)]),
])
def test_a_short_limit_is_named_or_does_no_harm(weft, sanitized, option, name, values):
    (weft.directory / "in").write_text("text")
    for value in values if option == "--nofile" or not sanitized else []:
        process = weft.start(CONFIG / "demo.json", settings={"in": "in", "out": "out"},
                             prefix=["prlimit", f"{option}={value}"])
        if process.popen.wait(DEADLINE_SECONDS):
            process.expect(1, name)


def test_a_short_limit_on_threads_is_named(ordinary_weft):
    # LeakSanitizer needs a thread of its own.
    limited = ["env", "LSAN_OPTIONS=detect_leaks=0", "prlimit", "--nproc=1"]
    ordinary_weft.start(plan([recv(), stage("discard")], links=rings()),
                        prefix=limited).expect(1, "ulimit -u")


def test_a_missing_capability_is_named(failure):
    assert "net_af_packet0 needs CAP_NET_RAW" in failure(
        "net_af_packet0,iface=lo", ["setpriv", "--bounding-set", "-net_raw"])


def test_a_low_memlock_limit_is_named(failure):
    assert "(memlock) is limited to 64 KiB" in failure(
        ADDRESS, ["prlimit", "--memlock=65536", "setpriv", "--bounding-set", "-ipc_lock"])


@pytest.mark.parametrize("links, package", [("net_af_packet0,iface=lo", "librte-net-af-packet"),
                                            (rings(), "librte-mempool-ring")])
def test_a_missing_driver_package_is_named(build_dir, machine, failure, tmp_path, links, package):
    plugins = (build_dir / "lib/platform/host/config.h").read_text().split('"')[1]
    machine.mounts[plugins] = tmp_path / "few"
    (tmp_path / "few").mkdir()
    # Those that the program is linked with must stay.
    for name in set(re.findall(r"librte_\w+\.so", run("ldd", build_dir / "app/weft/weft"))):
        for library in Path(plugins).glob(f"{name}*"):
            shutil.copy(library, tmp_path / "few", follow_symlinks=False)
    assert f"Fix: `apt-get install {package}" in failure(links)


@pytest.mark.parametrize("directory", ["/proc/nowhere", "x" * 120])
def test_a_runtime_directory_that_cannot_hold_a_socket_stops_nothing(weft, tmp_path, directory):
    if not os.path.isabs(directory):
        (tmp_path / directory).mkdir()
    pipelines = plan([stage("read", path="/dev/null"), send()], [recv(), stage("discard")],
                     links=rings())
    weft.run(pipelines, env={**os.environ, "RUNTIME_DIRECTORY": str(tmp_path / directory)})
