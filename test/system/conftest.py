"""Fixtures for the system tests, which run the programs in $WEFT_BUILD (default build/)."""

import json
import os
from pathlib import Path

import pytest

pytest.register_assert_rewrite("harness")

from harness import ROOT, Weft  # noqa: E402


@pytest.fixture(scope="session")
def build_dir():
    path = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
    if not (path / "build.ninja").exists():
        pytest.fail(f"{path} holds no build: run scripts/build, or set WEFT_BUILD")
    return path


@pytest.fixture(scope="session")
def sanitized(build_dir):
    options = json.loads((build_dir / "meson-info/intro-buildoptions.json").read_text())
    sanitizers = next(option["value"] for option in options if option["name"] == "b_sanitize")
    return "address" in sanitizers


@pytest.fixture
def weft(build_dir, tmp_path):
    runner = Weft(build_dir / "app/weft/weft", tmp_path)
    yield runner
    runner.end_all()
