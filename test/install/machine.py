"""Running commands as an ordinary user, and on a throwaway view of this machine."""

import os
import pwd
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
DEADLINE_SECONDS = 900
ENVIRONMENT = {"PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
               "LC_ALL": "C.UTF-8"}

NOBODY = pwd.getpwnam("nobody")
AS_USER = ["setpriv", f"--reuid={NOBODY.pw_uid}", f"--regid={NOBODY.pw_gid}",
           "--clear-groups"] if os.geteuid() == 0 else []

# /run hides the machine's own systemd. Without auto-update, man-db does not index every page again.
SET_UP = """
mount -t tmpfs -o mode=755 none /run
for top in usr etc var; do
    mkdir -p /run/changes/$top /run/work/$top
    mount -t overlay -o lowerdir=/$top,upperdir=/run/changes/$top,workdir=/run/work/$top none /$top
done
mount -t tmpfs -o mode=755 none /usr/local
rm -f /var/lib/man-db/auto-update
ip link set lo up
echo ready
exec cat
"""


def run(*command, env=None, **keys):
    """Returns the standard output of a command that must succeed."""
    done = subprocess.run(command, env={**ENVIRONMENT, **(env or {})}, stdin=subprocess.DEVNULL,
                          capture_output=True, text=True, timeout=DEADLINE_SECONDS, **keys)
    assert done.returncode == 0, f"{command}\n{done.stdout[-5000:]}\n{done.stderr[-5000:]}"
    return done.stdout


class Unavailable(Exception):
    pass


class Machine:
    """Has this machine's files and no network but loopback. What it changes ends with it."""

    def __init__(self):
        self._holder = subprocess.Popen(
            ["unshare", "--mount", "--propagation=private", "--net", "--pid", "--kill-child",
             "--mount-proc", "sh", "-ec", SET_UP],
            env=ENVIRONMENT, text=True,
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        if self._holder.stdout.readline() != "ready\n":
            raise Unavailable(self._holder.communicate()[1].strip())
        namespaces = f"/proc/{self._holder.pid}/ns"
        self._enter = ["nsenter", f"--mount={namespaces}/mnt", f"--net={namespaces}/net",
                       f"--pid={namespaces}/pid_for_children"]

    def as_root(self, *command):
        return run(*self._enter, *command)

    def hide(self, *directories):
        for directory in directories:
            self.as_root("mount", "-t", "tmpfs", "none", directory)

    def shell(self, script, **variables):
        """Runs a script as an ordinary user, in an empty directory."""
        return run(*self._enter, *AS_USER, "bash", "-euo", "pipefail", "-c",
                   f'cd "$(mktemp -d)"; export HOME=$PWD\n{script}',
                   env={name: str(value) for name, value in variables.items()})

    def close(self):
        """Its first process ends with its input, and takes all others along."""
        self._holder.communicate(timeout=DEADLINE_SECONDS)
