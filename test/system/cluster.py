"""MPI jobs on the hosts of a test network, with whichever mpirun is on PATH."""

import functools
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import DEADLINE_SECONDS

AGENT = Path(__file__).resolve().parents[1] / "mpi/agent"


@functools.cache
def mpi_name():
    """"mpich", "openmpi4" or "openmpi5"."""
    if not shutil.which("mpirun"):
        pytest.skip("MPI tests need an mpirun")
    version = subprocess.check_output(["mpirun", "--version"], text=True)
    return "mpich" if "HYDRA" in version else "openmpi" + re.search(r"\d+", version)[0]


class Cluster:
    """Ranks go to the hosts in turn. mpirun itself runs on the router."""

    def __init__(self, network, directory, launcher, hosts=2, **host_keys):
        self.mpi = mpi_name()
        self.network = network
        self.directory = directory
        self.launcher = [launcher]
        self.hosts = [network.host(**host_keys) for _ in range(hosts)]

    def placement(self, ranks):
        if self.mpi == "mpich":
            return ["-launcher", "ssh", "-launcher-exec", AGENT,
                    "-localhost", self.hosts[0].lan.address[4],
                    "-hosts", ",".join(host.name for host in self.hosts), "-ppn", "1"]
        if self.mpi == "openmpi4":
            remote = ["--mca", "plm_rsh_agent", AGENT, "--mca", "plm_rsh_no_tree_spawn", "1",
                      "--mca", "if_base_do_not_resolve", "1"]
        else:
            remote = ["--prtemca", "plm_ssh_agent", AGENT, "--prtemca", "plm_ssh_no_tree_spawn",
                      "1", "--prtemca", "prte_do_not_resolve", "1"]
        return ["--allow-run-as-root", *remote, "--mca", "mpi_yield_when_idle", "1",
                "--bind-to", "none", "--map-by", "node",
                "--host", ",".join(f"{host.name}:{ranks}" for host in self.hosts)]

    def run(self, *command, ranks=2, fails=False, options=(), **variables):
        # The ranks die with the process namespace, should the test end early. Every mpirun then
        # has the same process id, and names its session's folder by that.
        variables = {"FI_LOG_LEVEL": "info", "TMPDIR": str(self.directory), **variables}
        result = subprocess.run(
            [*self.network.router.prefix, "unshare", "--pid", "--mount-proc", "--kill-child",
             *self.launcher, *self.placement(ranks), "-np", str(ranks), *options,
             *map(str, command)],
            cwd=self.directory, stdin=subprocess.DEVNULL, capture_output=True, text=True,
            timeout=2 * DEADLINE_SECONDS, env={**os.environ, **variables})
        self.output = result.stdout
        self.log = result.stdout + result.stderr
        assert bool(result.returncode) == fails, self.log[-5000:]
        return self.log

    def counted(self, name, kind="(?:worker|link)"):
        """The counter of each rank in the last job for which it was not 0."""
        return [int(value) for value in re.findall(rf"{kind} {name} (\d+)", self.log)]
