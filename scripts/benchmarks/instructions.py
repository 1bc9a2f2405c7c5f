"""Instructions for each message and packet, from callgrind."""

import re
import tempfile
from pathlib import Path

from benchmarks.common import BUILD, run, table

# Size, window, how many messages to count, and endpoints.
WORKS = {
    "`pingpong`, 64 B": (64, 1, 4000, 1),
    "`rpc`, 64 B, 32 in flight": (64, 32, 64000, 1),
    "`rpc`, 64 B, 100 endpoints with one in flight": (64, 1, 20000, 100),
    "`stream`, 64 B": (64, 0, 400000, 1),
    "`stream`, 1 KiB": (1024, 0, 40000, 1),
    "`stream`, 1 MiB": (1 << 20, 0, 40, 1),
}


def count(*arguments: int) -> list[str]:
    with tempfile.TemporaryDirectory() as name:
        messages, packets = map(int, run(
            "valgrind", "--tool=callgrind", "--toggle-collect=measure*",
            f"--callgrind-out-file={name}/out", BUILD / "test/bench/instructions", *arguments
        ).split())
        total = int(re.findall(r"^totals: (\d+)", Path(name, "out").read_text(), re.M)[0])
    return [f"{total / messages:,.0f}", f"{total / packets:,.0f}"]


def section() -> str:
    return table(["Work", "A message", "A packet of data"],
                 [[work, *count(*arguments)] for work, arguments in WORKS.items()])
