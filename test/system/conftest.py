"""Fixtures for the system tests, which run the programs in $WEFT_BUILD (default build/)."""

import os
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]


@pytest.fixture(scope="session")
def build_dir():
    path = Path(os.environ.get("WEFT_BUILD", ROOT / "build")).resolve()
    if not (path / "build.ninja").exists():
        pytest.fail(f"{path} holds no build: run scripts/build, or set WEFT_BUILD")
    return path
