"""One build, by scripts/package in a clone, and machines that have it installed."""

import contextlib
import os
import re
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("machine")

from machine import AS_USER, NOBODY, ROOT, Machine, Unavailable, run  # noqa: E402


@pytest.fixture(scope="session")
def scratch():
    """Somewhere that an ordinary user can reach, which pytest's own directories are not."""
    with tempfile.TemporaryDirectory(dir="/tmp", prefix="weft-install-") as name:
        if AS_USER:
            os.chown(name, NOBODY.pw_uid, NOBODY.pw_gid)
        yield Path(name)


@pytest.fixture(scope="session")
def clone(scratch):
    """Of a new repository, which has uncommitted work too, and cares not who owns the checkout."""
    origin = scratch / "origin.git"
    git = ["git", f"--git-dir={origin}", f"--work-tree={ROOT}", "-c", "user.name=test",
           "-c", "user.email=test@weft.invalid", "-c", "core.compression=0"]
    run("git", "init", "--bare", origin)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--message=The checkout as it stands", cwd=ROOT)
    if AS_USER:
        run("chown", "-R", f"{NOBODY.pw_uid}:{NOBODY.pw_gid}", origin)
    run(*AS_USER, "git", "clone", origin.as_uri(), "weft", cwd=scratch, env={"HOME": str(scratch)})
    return scratch / "weft"


@pytest.fixture(scope="session")
def package(clone):
    """Unoptimised unless the caller has options. The flags only save the compiler some work."""
    options = {"DEB_BUILD_OPTIONS": os.environ.get("DEB_BUILD_OPTIONS", "noopt nocheck"),
               "DEB_CFLAGS_APPEND": "-pipe -ftrack-macro-expansion=0"
                                    " --param=ggc-min-heapsize=1000000",
               "HOME": str(clone.parent)}
    return Path(run(*AS_USER, clone / "scripts/package", cwd=clone.parent, env=options).strip())


@pytest.fixture(scope="session")
def unpacked(package, scratch):
    run("dpkg-deb", "--extract", package, scratch / "unpacked")
    return scratch / "unpacked/usr"


@contextlib.contextmanager
def new_machine():
    if os.geteuid() != 0:
        pytest.skip("installing into overlays needs root")
    try:
        machine = Machine()
    except Unavailable as cause:
        pytest.skip(f"cannot make namespaces with overlays: {cause}")
    with contextlib.closing(machine):
        yield machine


def needed_packages(machine, name):
    """The package and all that it depends on, directly or not."""
    listing = machine.as_root("dpkg-query", "--show", "--showformat=${Package} ${Depends}\n")
    depends = {}
    for line in listing.splitlines():
        package, _, rest = line.partition(" ")
        depends[package] = re.findall(r"(?:^|, )([^ ,:]+)", rest)
    needed = [name]
    for package in needed:
        needed += {each for each in depends[package] if each in depends} - set(needed)
    return needed


def install_package(machine, package):
    """This machine has every DPDK plugin, which would cover up a missing dependency."""
    machine.as_root("dpkg", "--install", package)
    libraries = Path(run("pkg-config", "--variable=libdir", "libdpdk").strip())
    declared = machine.as_root("dpkg", "--listfiles", *needed_packages(machine, "weft")).split("\n")
    plugins = set(map(str, libraries.glob("dpdk/pmds-*/*")))
    machine.as_root("rm", *plugins.difference(declared))
    return "/usr"


def install_with_meson(machine, package):
    """From the package's build, since another prefix needs only linking again."""
    build = package.parent / "source/build"
    run(*AS_USER, "meson", "configure", "--prefix=/usr/local", cwd=build)
    run(*AS_USER, "ninja", cwd=build)
    machine.as_root("meson", "install", "--no-rebuild", "-C", build)
    return "/usr/local"


@pytest.fixture(scope="session", params=[install_package, install_with_meson], ids=["deb", "meson"])
def installed(request, package):
    """Neither the checkout nor the clone can be seen from it."""
    with new_machine() as machine:
        machine.prefix = request.param(machine, package)
        machine.hide(ROOT, "/tmp")
        yield machine


@pytest.fixture
def machine():
    with new_machine() as machine:
        yield machine
