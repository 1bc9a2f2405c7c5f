"""Open MPI jobs on the hosts of a test network."""

import os
import re
import shutil
import subprocess

import pytest

from harness import DEADLINE_SECONDS

# In place of ssh, which passes no environment. Hosts that had the same name would share memory.
AGENT = """#!/bin/sh
host=$1
shift
exec env -i PATH="$PATH" ip netns exec "$host" unshare --uts sh -c "hostname $host; $*"
"""


class Cluster:
    """Ranks go to the hosts in turn. mpirun itself runs on the router."""

    def __init__(self, network, directory, launcher, hosts=2, **host_keys):
        if missing := [tool for tool in ("mpirun", "NPopenmpi", "hpcc") if not shutil.which(tool)]:
            pytest.skip(f"MPI tests need {', '.join(missing)}")
        self.network = network
        self.directory = directory
        self.launcher = launcher
        self.hosts = [network.host(**host_keys) for _ in range(hosts)]
        (directory / "agent").write_text(AGENT)
        (directory / "agent").chmod(0o755)

    def run(self, *command, ranks=2, status=0, options=(), **variables):
        # The ranks die with the process namespace, should the test end early.
        result = subprocess.run(
            [*self.network.router.prefix, "unshare", "--pid", "--mount-proc", "--kill-child",
             self.launcher, "--allow-run-as-root", "--mca", "plm_rsh_agent",
             self.directory / "agent", "--mca", "plm_rsh_no_tree_spawn", "1", "--mca",
             "if_base_do_not_resolve", "1", "--mca", "mpi_yield_when_idle", "1",
             "--bind-to", "none", "--map-by", "node",
             "--host", ",".join(f"{host.name}:{ranks}" for host in self.hosts),
             "-np", str(ranks), *options, *map(str, command)],
            cwd=self.directory, stdin=subprocess.DEVNULL, capture_output=True, text=True,
            timeout=2 * DEADLINE_SECONDS, env={**os.environ, "FI_LOG_LEVEL": "info", **variables})
        self.log = result.stdout + result.stderr
        assert result.returncode == status, self.log[-5000:]
        return self.log

    def counted(self, name):
        """The counter of each rank in the last job for which it was not 0."""
        return [int(value) for value in re.findall(rf"(?:worker|link) {name} (\d+)", self.log)]
