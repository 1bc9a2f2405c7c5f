"""On memif: Weft against the bare link, that against dpdk-testpmd, and a user's own code."""

import json
import math
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from benchmarks.common import BUILD, run, spread, table

# The work, its options, and the ratio that it is judged by.
ROWS = [
    ("`pingpong`, 64 B", "pingpong --size 64 --raw", "ratio"),
    ("`rpc`, 64 B, 32 in flight", "rpc --size 64 --raw", "ratio"),
    ("`rpc`, 64 B, 100 endpoints", "rpc --size 64 --window 1 --endpoints 100 --raw", "ratio"),
    ("`rpc`, 64 B, 10,000 endpoints", "rpc --size 64 --window 1 --endpoints 10000 --raw", "ratio"),
    ("`stream`, 64 B", "stream --size 64 --raw", "ratio"),
    ("`stream`, 1 KiB", "stream --size 1KiB --raw", "ratio"),
    ("`stream`, 1 MiB", "stream --size 1MiB --raw", "ratio"),
    ("`stream`, 1 MiB, 1% loss each way", "stream --size 1MiB --loss 0.01", "loss_ratio"),
    ("`pingpong`, 64 B, with a key", "pingpong --size 64 --encrypt", "encrypt_ratio"),
    ("`stream`, 1 MiB, with a key", "stream --size 1MiB --encrypt", "encrypt_ratio"),
]
BASELINES = {"ratio": "raw", "loss_ratio": "loss-free", "encrypt_ratio": "plain"}

# Size, window and endpoints. A window of 0 streams.
USER_WORKS = {
    "`pingpong`, 64 B": (64, 1, 1),
    "`rpc`, 64 B, 32 in flight": (64, 32, 1),
    "`rpc`, 64 B, 100 endpoints": (64, 1, 100),
    "`stream`, 64 B": (64, 0, 1),
    "`stream`, 1 KiB": (1024, 0, 1),
}
USER_SECONDS = 0.15


def weft_perf(options: str, seconds: float = 0.8) -> Any:
    return json.loads(run(BUILD / "app/perf/weft-perf", "--link", "memif", "--json", "--time",
                          seconds, "--mode", *options.split()))


def figures(options: str, reports: list[Any]) -> str:
    if "pingpong" in options:
        return spread([report["rtt_p50_ns"] / 1e3 for report in reports], " µs")
    if "iB" in options:
        return spread([report["gbit_per_s"] for report in reports], " Gb/s")
    return spread([report["msgs_per_s"] / 1e6 for report in reports], " M/s")


def row_of(work: str, options: str, ratio: str, reports: list[Any]) -> list[str]:
    raw = [report["raw"] for report in reports if "raw" in report]
    return [work, figures(options, reports), figures(options, raw) if raw else "",
            spread([report[ratio] for report in reports], f"x {BASELINES[ratio]}")]


def testpmd_rate(size: int) -> float:
    """Packets a second from txonly to rxonly, which copy no payload in or out."""
    def start(role: str, mode: str, cpu: int) -> subprocess.Popen[str]:
        return subprocess.Popen(
            ["timeout", "-s", "INT", "3", "dpdk-testpmd", f"--lcores=0@{cpu},1@{cpu}", "--no-pci",
             "--no-huge", "-m", "256", "--no-shconf", "--no-telemetry",
             f"--vdev=net_memif0,role={role},socket=weft-bench-{os.getpid()}", "--",
             "--total-num-mbufs=8192", f"--forward-mode={mode}", f"--txpkts={size}",
             "--stats-period=1"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)

    cpus = sorted(os.sched_getaffinity(0))
    receiver = start("server", "rxonly", cpus[0])
    time.sleep(0.4)
    sender = start("client", "txonly", cpus[1])
    rates = re.findall(r"Rx-pps: +(\d+)", receiver.communicate()[0])
    sender.communicate()
    return max(map(float, rates)) if rates else sys.exit("dpdk-testpmd printed no rate")


def testpmd_pair() -> list[float]:
    return [weft_perf("stream --size 64 --raw", 0.6)["raw"]["msgs_per_s"], testpmd_rate(64)]


def testpmd_row(pairs: list[Any]) -> list[str]:
    return ["dpdk-testpmd in Weft's place, 64 B", spread([b / 1e6 for _, b in pairs], " M/s"),
            spread([raw / 1e6 for raw, _ in pairs], " M/s"),
            "Raw is " + spread([raw / theirs for raw, theirs in pairs], "x that")]


def baseline_rate(report: Any) -> float:
    return float(report.get("raw", report.get("plain", report))["msgs_per_s"])


class Trial(NamedTuple):
    measure: Callable[[], Any]
    baseline_of: Callable[[Any], float]
    row_of: Callable[[list[Any]], list[str]]


TRIALS = [
    *(Trial(partial(weft_perf, row[1]), baseline_rate, partial(row_of, *row)) for row in ROWS),
    Trial(testpmd_pair, lambda pair: float(pair[0]), testpmd_row),
]


def section(rounds: int) -> str:
    """A median of all runs would jump with where the host has put the cores: so give both ends."""
    passes = [[trial.measure() for trial in TRIALS] for _ in range(3 * rounds)]
    ranked = [sorted(results, key=trial.baseline_of)
              for trial, results in zip(TRIALS, zip(*passes))]
    thirds = {"fastest": slice(-rounds, None), "slowest": slice(rounds)}
    return "\n".join(
        table([f"The {name} {rounds} of {3 * rounds} runs", "Weft", "Raw", "Ratio"],
              [trial.row_of(runs[third]) for trial, runs in zip(TRIALS, ranked)])
        for name, third in thirds.items())


def user_ratio(size: int, window: int, endpoints: int) -> float:
    """A run of the user's program, against the runs of weft-perf before and after it."""
    options = (f"rpc --size {size} --window {window} --endpoints {endpoints}" if window
               else f"stream --size {size}")
    before = weft_perf(options, USER_SECONDS)["msgs_per_s"]
    rate = float(run(BUILD / "test/bench/user_code", size, window, endpoints, USER_SECONDS))
    return rate / math.sqrt(before * weft_perf(options, USER_SECONDS)["msgs_per_s"])


def user_section(rounds: int) -> str:
    passes = [[user_ratio(*work) for work in USER_WORKS.values()] for _ in range(3 * rounds)]
    return table([f"{3 * rounds} runs", "Of `weft-perf`'s rate"],
                 [[name, spread(ratios, "x")] for name, ratios in zip(USER_WORKS, zip(*passes))])
