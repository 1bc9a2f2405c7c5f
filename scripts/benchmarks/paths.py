"""The tables and the plot of doc/paths.md: Weft against CUBIC and BBR, and against its targets."""

import math
import random
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.common import draw, table
from benchmarks.flows import SETTLING_SECONDS, Flow, measure, summarise
from benchmarks.networks import Bare, Emulated, Route, Tbf

NAMES = {"weft": "Weft", "cubic": "CUBIC", "bbr": "BBR"}
RIVALS = "cubic", "bbr"

PLAIN = Emulated(200e6, 20e-3)
CLOUD = Emulated(500e6, 0.5e-3, jitter=0.2e-3)
PATHS = [
    PLAIN,
    Emulated(200e6, 20e-3, jitter=2e-3),
    Emulated(200e6, 20e-3, loss=0.01),
    Emulated(200e6, 2e-3, jitter=3e-3),
    CLOUD,
    Emulated(20e6, 40e-3, step=3, later_rtt=80e-3),
    Emulated(50e6, 20e-3, step=3, later_rate=200e6),
]
RANDOM_PATHS = 3
SHARED: list[Route] = [PLAIN, Tbf(1e9)]
BUFFERED: list[Route] = [Bare(), PLAIN, CLOUD]

ALONE_SECONDS = 5
# Long enough to include one of BBR's pauses to measure the round trip.
SHARED_SECONDS = 10
BUFFERED_SECONDS = 1
BUFFERED_PAIRS = 5
HEAD_START_SECONDS = 2


@dataclass
class Figures:
    megabits: list[float]
    queue_ms: float
    queue_p95_ms: float


def settled(route: Route, flows: Sequence[Flow], seconds: float) -> Figures:
    """The figures for so many seconds, once the flows have settled."""
    step = route.step if isinstance(route, Emulated) else 0
    begin = max(step, *(flow.start for flow in flows)) + SETTLING_SECONDS
    end = begin + seconds
    result = measure(route, flows, end)
    megabits = [rate / 1e6 for rate in result.goodput(begin, end)]
    print(f"{route}:", *(f"{flow.kind} {rate:.1f}" for flow, rate in zip(flows, megabits)),
          *result.failures, sep="  ", file=sys.stderr)
    mean, p95 = summarise(result.record.waits, begin, end)
    return Figures(megabits, mean * 1e3, p95 * 1e3)


def random_path(generator: random.Random) -> Emulated:
    """The ranges are those in which the relay keeps time, and TCP settles within the run."""
    def between(low: float, high: float) -> float:
        return float(f"{low * (high / low) ** generator.random():.2g}")

    rate, rtt = between(5e6, 400e6), between(2e-3, 150e-3)
    return Emulated(rate, rtt, jitter=between(rtt / 100, rtt / 2), loss=between(1e-4, 0.02),
                    queue=Emulated(rate, rtt).queue_bytes * between(0.5, 4),
                    seed=generator.getrandbits(32))


def number(value: float) -> str:
    return f"{value:,.{2 if value < 1 else 1 if value < 100 else 0}f}"


def ratio(ours: float, theirs: float) -> float:
    return ours / theirs if theirs else math.nan


def marked(text: str, met: bool) -> str:
    return f"{text} {'✓' if met else '✗'}"


def plot(results: dict[Emulated, dict[str, Figures]]) -> None:
    script = f"""set multiplot layout 1,2 margins 0.44,0.98,0.06,0.88 spacing 0.03
        set style fill solid
        set grid xtics
        set yrange [{0.4 - len(results)}:0.6]
        set key at screen 0.41,0.97 horizontal maxrows 1 samplen 1 reverse Left
        """
    for column, title in enumerate(["Goodput, % of the bottleneck", "Mean queueing, ms"]):
        rows = ""
        for row, (path, figures) in enumerate(results.items()):
            values = (each.queue_ms if column else
                      each.megabits[0] * 1e8 / (path.later_rate or path.rate)
                      for each in figures.values())
            rows += f'{-row} "{"" if column else path}" {" ".join(map(str, values))}\n'
        bars = (f"$data using {3 + i}:1:(0):{3 + i}:($1+{0.39 - 0.26 * i}):($1+{0.13 - 0.26 * i})"
                f':ytic(2) with boxxyerror linecolor {colour} title "{"" if column else name}"'
                for i, (name, colour) in enumerate(zip(NAMES.values(), (2, 1, 4))))
        script += (f'$data << END\n{rows}END\nset title "{title}"\n'
                   f"set xrange [0:{'*' if column else 100}]\nplot {', '.join(bars)}\n")
    draw("paths.svg", 1000, 80 + 44 * len(results), script)


def alone(seed: int) -> str:
    generator = random.Random(seed)
    paths = [*PATHS, *(random_path(generator) for _ in range(RANDOM_PATHS))]
    results = {path: {kind: settled(path, [Flow(kind)], ALONE_SECONDS) for kind in NAMES}
               for path in paths}
    goodput, queueing = [], []
    for path, figures in results.items():
        weft, bbr = figures["weft"], figures["bbr"]
        share = ratio(weft.megabits[0], max(figures[kind].megabits[0] for kind in RIVALS))
        goodput.append([str(path), *(number(each.megabits[0]) for each in figures.values()),
                        marked(f"{share:.2f}x", share >= 0.9)])
        waits = [f"{number(each.queue_ms)} ({number(each.queue_p95_ms)})"
                 for each in figures.values()]
        queueing.append([str(path), marked(waits[0], weft.queue_ms <= bbr.queue_ms and
                                           weft.queue_p95_ms <= bbr.queue_p95_ms), *waits[1:]])
    plot(results)
    return "\n".join([
        table(["Goodput, Mb/s", *NAMES.values(), "Weft over the better"], goodput),
        table(["Queueing, ms: mean (95th percentile)", *NAMES.values()], queueing),
        f"The last {RANDOM_PATHS} paths are drawn from seed {seed}.\n"])


def shared() -> str:
    def share(route: Route, flows: list[Flow], least: float, most: float) -> str:
        megabits = settled(route, flows, SHARED_SECONDS).megabits
        part = ratio(megabits[0], sum(megabits))
        return marked(f"{part:.0%} of {number(sum(megabits))}", least <= part <= most)

    rows = [[str(route), NAMES[kind],
             share(route, [Flow("weft"), Flow(kind, HEAD_START_SECONDS)], 0.25, 0.75),
             share(route, [Flow("weft", HEAD_START_SECONDS), Flow(kind)], 0.25, 0.75),
             share(route, [Flow("weft", HEAD_START_SECONDS), *[Flow(kind)] * 4], 0.1, 0.4)]
            for route in SHARED for kind in RIVALS]
    return table(["Weft's share of the total Mb/s", "Beside", "One, Weft first", "One, TCP first",
                  "Four, TCP first"], rows)


def buffers() -> str:
    rows = []
    for route in BUFFERED:
        # On a bare veth the CPUs set the rate, and their speed changes from run to run.
        pairs = [[settled(route, [Flow(kind)], BUFFERED_SECONDS).megabits[0]
                  for kind in ("weft", "weft-small")] for _ in range(BUFFERED_PAIRS)]
        share = statistics.median(ratio(small, large) for large, small in pairs)
        rows.append([str(route), *(number(statistics.median(each)) for each in zip(*pairs)),
                     marked(f"{share:.2f}x", share >= 0.8)])
    return table(["Goodput, Mb/s", "Large buffers", "208 KiB", "Ratio"], rows)
