"""Between the processes of one host: the shm link beside UCX, idle peers, and a served port."""

import dataclasses
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from benchmarks.common import BUILD, namespaces, run, spread, table
from benchmarks.peers import Pair

TARGETS = ["test/bench/idle_peers", "test/bench/served_port"]
CROWD = 256
MIB = 1 << 20

# The work, weft-perf's mode, the size, UCX's count, and the unit.
WORKS = [("64 B round trip", "pingpong", 64, 300000, " µs"),
         ("64 B messages", "stream", 64, 2000000, " M/s"),
         ("1 MiB messages", "stream", MIB, 2500, " Gb/s")]

# What a slice of served_port is set against, by their places in its output.
STREAMS = [("Client \\| server and far end", 3, 2), ("Client and server \\| far end", 4, 2),
           ("Client and far end \\| server", 6, 2),
           ("The same, against both ends on one core", 6, 5)]

Run = TypeVar("Run")


def by_placement(runs: list[Run],
                 baseline_ns: Callable[[Run], float]) -> Iterator[tuple[str, list[Run]]]:
    """The host moves the cores about, and a bare round trip shows whether they share a cache."""
    ranked, count = sorted(runs, key=baseline_ns), len(runs) // 5
    yield f"The nearest {count} of {len(runs)}", ranked[:count]
    yield f"The farthest {count} of {len(runs)}", ranked[-count:]


def weft_perf(mode: str, size: int, seconds: float) -> Any:
    return json.loads(run(BUILD / "app/perf/weft-perf", "--link", "shm", "--raw", "--json",
                          "--mode", mode, "--size", size, "--time", seconds))


def in_unit(mode: str, size: int, round_trip_ns: float, rate: float) -> float:
    if mode == "pingpong":
        return round_trip_ns / 1e3
    return rate * size * 8 / 1e9 if size == MIB else rate / 1e6


def ucx(pair: Pair, mode: str, size: int, count: int) -> float:
    program = "env UCX_TLS=posix,cma,self ucx_perftest"
    test = "tag_lat" if mode == "pingpong" else "tag_bw"
    output = pair.run(program, f"{program} 127.0.0.1 -t {test} -s {size} -n {count} "
                               f"-w {count // 20} -f -v") or sys.exit("ucx_perftest hangs")
    # Its median latency is of one transfer, in microseconds.
    fields = output.splitlines()[-1].split(",")
    return in_unit(mode, size, 2e3 * float(fields[1]), float(fields[-1]))


def compare(pair: Pair, mode: str, size: int, count: int) -> tuple[list[float], list[float]]:
    """The bare round trips before, between and after; and the figures of Weft, raw and UCX."""
    def bare_ns() -> float:
        return float(weft_perf("pingpong", 64, 0.02)["raw"]["rtt_p50_ns"])

    before, report, between = bare_ns(), weft_perf(mode, size, 0.4), bare_ns()
    figures = [in_unit(mode, size, each.get("rtt_p50_ns") or 0, each["msgs_per_s"])
               for each in (report, report["raw"])] + [ucx(pair, mode, size, count)]
    return [before, between, bare_ns()], figures


def beside_ucx(rounds: int) -> str:
    with namespaces("127.0.0.1") as (host,):
        pair = Pair(host, dataclasses.replace(host, cpu=sorted(os.sched_getaffinity(0))[1]))
        passes = [[compare(pair, *work[1:4]) for work in WORKS] for _ in range(8 * rounds)]
    tables: dict[str, list[list[str]]] = {}
    for (work, *_, unit), runs in zip(WORKS, zip(*passes)):
        for name, chosen in by_placement(list(runs), lambda each: float(sum(each[0]))):
            columns = list(zip(*(figures for _, figures in chosen)))
            tables.setdefault(name, []).append([
                work, *(spread(column, unit) for column in columns),
                spread([ours / theirs for ours, _, theirs in zip(*columns)], "x")])
    return "\n".join(table([f"{name} runs", "Weft", "Raw", "UCX", "Weft over UCX"], rows)
                     for name, rows in tables.items())


def figures_in(output: str) -> list[list[float]]:
    return [list(map(float, line.split())) for line in output.splitlines()]


def idle_peers() -> str:
    with namespaces("127.0.0.1") as (host,):
        (shared, private, tables), *rounds = figures_in(
            run(*host.prefix, BUILD / "test/bench/idle_peers", CROWD))
    rows = [[name, *(f"{statistics.median(each[at] for each in rounds):.0f} ns"
                     for at in (first, first + 1)),
             spread([each[first + 1] / each[first] for each in rounds], "x")]
            for name, first in (("An empty poll", 0), ("A round trip with a busy peer", 2))]
    return (table([f"{len(rounds)} rounds", "Alone", f"With {CROWD} idle processes", "Ratio"], rows)
            + f"\nEach idle peer takes {shared / CROWD:.1f} KiB of shared memory and "
              f"{tables / CROWD:.1f} KiB of page tables. The worker's own\nmemory grows by "
              f"{private / 1024:.1f} MiB in all, with the freed blocks that it keeps for reuse.\n")


def served_port(rounds: int) -> str:
    with tempfile.TemporaryDirectory() as folder:
        runs = figures_in(run(BUILD / "test/bench/served_port", f"{folder}/nic", 60 * rounds,
                              timeout=None))
    # The next round's first slice shows whether the cores have stayed where they were.
    pairs = list(zip(runs, runs[1:]))
    tables = []
    for name, chosen in by_placement(pairs, lambda pair: pair[0][0] + pair[1][0]):
        def column(at: int, scale: float = 1) -> list[float]:
            return [each[at] / scale for each, _ in chosen]

        rows = [["64 B round trip", "Client and far end \\| server", spread(column(1, 1e3), " µs"),
                 spread(column(0, 1e3), " µs"),
                 spread([(each[1] - each[0]) / 1e3 for each, _ in chosen], " µs more")]]
        rows += [["1 MiB messages", cores, spread(column(ours), " Gb/s"),
                  spread(column(theirs), " Gb/s"),
                  spread([each[ours] / each[theirs] for each, _ in chosen], "x")]
                 for cores, ours, theirs in STREAMS]
        tables.append(table([f"{name} rounds", "Cores", "Shared", "Unshared", "Difference"], rows))
    return "\n".join(tables)
