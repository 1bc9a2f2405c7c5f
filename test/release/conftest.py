"""Fixtures that pair each release with the build in $WEFT_BUILD (default build/)."""

import os
import random
import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
pytest.register_assert_rewrite("harness", "release")

from harness import ROOT, Weft  # noqa: E402
from release import RELEASES, Tree, build_release  # noqa: E402


@pytest.fixture(scope="session", params=RELEASES)
def old(request):
    return build_release(request.param)


@pytest.fixture(scope="session")
def new():
    tree = Tree(ROOT, Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve())
    if not tree.weft.exists():
        pytest.fail(f"{tree.build} holds no build: run scripts/build, or set WEFT_BUILD")
    return tree


@pytest.fixture
def runner(tmp_path):
    """Gives a Weft for a program. Each has a folder of its own, for its logs and reports."""
    runners = []

    def runner(program, **popen_keys):
        directory = tmp_path / f"runner{len(runners)}"
        directory.mkdir()
        runners.append(Weft(program, directory, **popen_keys))
        return runners[-1]

    yield runner
    for each in runners:
        each.end_all()


@pytest.fixture
def address():
    """A loopback address of the test's own, so that nobody takes its port during a restart."""
    return "127.{}.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 3))
