"""An sshd of its own in a network namespace, with a client's configuration for it."""

import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.common import BUILD, run

ALIAS = "far"

# It needs a folder in /run. Whatever its sessions leave running dies with its process namespace.
START = ('mount -t tmpfs -o mode=755 none /run && mkdir -m 755 /run/sshd && '
         'exec /usr/sbin/sshd -D -f "$0/sshd_config" -E "$0/sshd.log"')


@contextlib.contextmanager
def sshd(prefix: Sequence[str], address: str, home: Path) -> Iterator[dict[str, str]]:
    """Gives the environment in which ssh and weft-rsh reach `address` as ALIAS, for root."""
    for name in "host_key", "user_key":
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", home / name)
    path = f"{BUILD}/app/rsh:/usr/bin:/bin"
    passed = "".join(f" {name}={os.environ[name]}" for name in ("ASAN_OPTIONS", "UBSAN_OPTIONS")
                     if name in os.environ)
    (home / "sshd_config").write_text(
        f"HostKey {home}/host_key\nAuthorizedKeysFile {home}/user_key.pub\nStrictModes no\n"
        f"PidFile none\nPasswordAuthentication no\nSetEnv HOME={home} PATH={path}{passed}\n")
    (home / "known_hosts").write_text(f"{ALIAS} {(home / 'host_key.pub').read_text()}")
    (home / "ssh_config").write_text(
        f"Host {ALIAS}\nHostName {address}\nHost *\nHostKeyAlias {ALIAS}\nBatchMode yes\n"
        f"IdentityFile {home}/user_key\nUserKnownHostsFile {home}/known_hosts\n"
        "KexAlgorithms curve25519-sha256\n")
    with subprocess.Popen([*prefix, "unshare", "--pid", "--mount-proc", "--kill-child",
                           "sh", "-c", START, home]) as server:
        try:
            while not run(*prefix, "ss", "-Htln", "sport = 22"):
                if server.poll() is not None:
                    sys.exit(f"sshd did not start:\n{(home / 'sshd.log').read_text()}")
                time.sleep(0.01)
            yield {**os.environ, "PATH": f"{BUILD}/app/rsh:{os.environ['PATH']}",
                   "WEFT_SSH": f"ssh -F {home}/ssh_config"}
        finally:
            server.kill()
