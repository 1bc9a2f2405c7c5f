"""scripts/check-layout, on made-up trees. scripts/test runs it on the real one."""

import subprocess

import pytest

from harness import ROOT

HEADERS = ["lib/engine/worker.h", "lib/support/util.h", "drivers/mlx5/mlx5.h",
           "drivers/ethdev/port.h"]


@pytest.mark.parametrize("files, departure", [
    ({"lib/engine/a.c": '#include "support/util.h"\n#include <weft.h>',
      "drivers/mlx5/a.c": '#include "drivers/ethdev/port.h"'}, ""),
    ({"lib/fifo/a.c": '#include "engine/worker.h"'}, "lib/fifo may not include engine/worker.h"),
    ({"lib/fifo/a.c": '#include "../engine/worker.h"'}, "lib/fifo may not include"),
    ({"drivers/ethdev/a.c": '#include "drivers/mlx5/mlx5.h"'}, "drivers/ethdev may not include"),
    ({"lib/pipeline/a.c": '#include "engine/worker.h"'}, "lib/pipeline may not include"),
    ({"lib/weft/include/a.h": "#include <rte_mbuf.h>"}, "includes DPDK's"),
    ({"lib/pipeline/stages/a.c": '#include "pipeline/run/run.h"'}, "may not include the runner"),
    ({"lib/new/a.c": ""}, "in no layer"),
    ({"lib/fifo/meson.build": "files('../engine/a.c')"}, "another folder's source"),
    ({f"lib/fifo/{number}.c": "" for number in range(22)}, "22 .c files"),
])
def test_each_departure_from_the_layout_is_named(tmp_path, files, departure):
    for name, text in {**dict.fromkeys(HEADERS, ""), **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    result = subprocess.run([ROOT / "scripts/check-layout", tmp_path], capture_output=True,
                            text=True)
    assert result.returncode == len(result.stderr.splitlines()) == bool(departure)
    assert departure in result.stderr
