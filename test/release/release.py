"""Released versions, built from the git history into build-release/COMMIT."""

import fcntl
import os
import shutil
import subprocess

import pytest

from harness import ROOT

# Every commit that users may be running. Add each new release.
RELEASES = ["ac7f914"]

EXAMPLES = ["custom-stage", "echo-client", "echo-server", "kv-client", "kv-server", "own-eal"]
TARGETS = ["app/weft/weft", "app/ctl/weft-ctl", *(f"app/examples/{name}" for name in EXAMPLES)]
OPTIONS = ["-Doptimization=0", "-Ddebug=false", "-Dwarning_level=0", "-Dtests=disabled",
           "-Dfabric=disabled", "-Dman=disabled"]

# Naming the repository keeps git from finding an enclosing one, and from minding who owns it.
GIT = ["git", f"--git-dir={ROOT / '.git'}"]


def run(*command, **keys):
    result = subprocess.run(command, capture_output=True, **keys)
    assert result.returncode == 0, (result.stdout + result.stderr).decode(errors="replace")[-5000:]
    return result.stdout


class Tree:
    """A version's sources, and their build."""

    def __init__(self, source, build):
        self.config = source / "config"
        self.build = build
        self.weft = build / "app/weft/weft"
        self.ctl = build / "app/ctl/weft-ctl"


def skip_unless_in_history(commit):
    if not shutil.which("git"):
        pytest.skip("building a release needs git")
    if not (ROOT / ".git").exists():
        pytest.skip(f"{ROOT} is not a git checkout, so release {commit} cannot be built")
    found = subprocess.run([*GIT, "cat-file", "-e", f"{commit}^{{commit}}"], capture_output=True)
    if found.returncode:
        pytest.skip(f"the git history lacks release {commit}; a shallow clone needs "
                    "`git fetch --unshallow`")


def build_release(commit):
    skip_unless_in_history(commit)
    source = ROOT / "build-release" / commit
    build, stamp = source / "build", source / "configured-with"
    wanted = " ".join([str(source), *OPTIONS])
    source.parent.mkdir(exist_ok=True)
    with open(source.with_suffix(".lock"), "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        # The stamp comes last, so an interrupted attempt starts afresh.
        if not stamp.exists() or stamp.read_text() != wanted:
            shutil.rmtree(source, ignore_errors=True)
            source.mkdir()
            run("tar", "-xm", "-C", source, input=run(*GIT, "archive", commit))
            run("meson", "setup", *OPTIONS, build, source)
            stamp.write_text(wanted)
        run("ninja", "-C", build, f"-j{len(os.sched_getaffinity(0))}", *TARGETS)
    return Tree(source, build)
