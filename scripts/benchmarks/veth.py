"""The tables and the plot for a veth pair."""

import json
import statistics
import sys
from collections import defaultdict

from benchmarks.common import Host, draw, run, spread, table, turn_offloads_off, veth_pair
from benchmarks.peers import CONTENDERS, Pair, Work, takes_part, weft_report

WORKS = {
    ("pingpong", 64): "64 B round trip, µs",
    ("stream", 64): "64 B stream, million a second",
    ("stream", 1 << 20): "1 MiB stream, Gb/s",
}

Figures = dict[tuple[str, Work], list[float]]


def figure(work: Work, rate: float) -> float:
    if work.mode == "pingpong":
        return 1e6 / rate
    return rate / 1e6 if work.size == 64 else rate * work.size * 8 / 1e9


def add_loss(host: Host) -> None:
    """A batch would be dropped whole, so the kernel has to cut them up first."""
    turn_offloads_off(host, "eth0")
    run(*host.prefix, "nft", "-f", "-", text_in="""table inet bench {
        chain input { type filter hook input priority 0
            iif eth0 counter numgen random mod 100 0 counter drop
        }
    }
    """)


def measured_loss(host: Host) -> float:
    listing = json.loads(run(*host.prefix, "nft", "-j", "list", "ruleset"))
    seen, dropped = (part["counter"]["packets"] for part in listing["nftables"][-1]["rule"]["expr"]
                     if "counter" in part)
    return float(dropped / seen)


def measure(pair: Pair, works: list[Work], rounds: int) -> Figures:
    """One that does not finish is not tried again at that work."""
    figures: Figures = defaultdict(list)
    for work in works:
        names = [name for name in CONTENDERS if takes_part(name, work)]
        for _ in range(rounds):
            for name in list(names):
                if rate := CONTENDERS[name](pair, work):
                    figures[name, work].append(figure(work, rate))
                else:
                    names.remove(name)
                    figures[name, work].clear()
        if "Weft" not in names:
            sys.exit(f"weft-perf did not finish {work}")
    return figures


def cell(figures: Figures, name: str, work: Work) -> str:
    if not takes_part(name, work):
        return ""
    return spread(figures[name, work]) if figures[name, work] else "did not finish"


def over(figures: Figures, work: Work, peer: list[float]) -> str:
    """Round by round."""
    return spread([ours / theirs for ours, theirs in zip(figures["Weft", work], peer)], "x")


def over_best_peer(figures: Figures, work: Work) -> str:
    """The best has the best median."""
    peers = [figures[name, work] for name in CONTENDERS if name != "Weft" and figures[name, work]]
    return over(figures, work,
                (min if work.mode == "pingpong" else max)(peers, key=statistics.median))


def plot(figures: Figures, works: list[Work]) -> None:
    script = """set multiplot layout 1,3 margins 0.17,0.98,0.12,0.86 spacing 0.04
        set style fill solid
        set grid xtics
        set xrange [0:*]
        set yrange [-6.6:0.6]
        unset key
        """
    for column, work in enumerate(works):
        rows = "".join(f'{-row} {statistics.median(figures[name, work] or [0])} '
                       f'"{"" if column else name}" {1 if row else 2}\n'
                       for row, name in enumerate(CONTENDERS))
        script += (f'$data << END\n{rows}END\nset title "{WORKS[work.mode, work.size]}"\n'
                   "plot $data using 2:1:(0):2:($1-0.35):($1+0.35):4:ytic(3) "
                   "with boxxyerror linecolor variable\n")
    draw("peers.svg", 900, 270, script)


def section(rounds: int, lossy: bool) -> str:
    works = [Work(mode, size, lossy) for mode, size in WORKS]
    with veth_pair("bbr" if lossy else "cubic") as hosts:
        for host in hosts if lossy else ():
            add_loss(host)
        figures = measure(Pair(*hosts), works, rounds)
        rows = [[name, *(cell(figures, name, work) for work in works)] for name in CONTENDERS]
        rows.append(["Weft over the best peer", *(over_best_peer(figures, work) for work in works)])
        if lossy:
            return table(["", *WORKS.values()], rows) + (
                f"\nRuns of each: {rounds}. The receiver's rule dropped "
                f"{measured_loss(hosts[1]):.2%} of its packets.\n")
        rows.append(["Weft over kernel TCP",
                     *(over(figures, work, figures["Kernel TCP", work]) for work in works)])
        rows.append(["Weft over raw UDP", *(
            spread([weft_report(Pair(*hosts), work, "--raw")["ratio"] for _ in range(rounds)], "x")
            for work in works)])
    plot(figures, works)
    return table(["", *WORKS.values()], rows) + f"\nRuns of each: {rounds}.\n"
