"""The daemon and a plain pymodbus and paho script, in turns, on Modbus TCP devices of 8 registers at 10 Hz.

Shows CPU, memory, and the delay from a slave's reply to the subscriber: the median of the rounds.
"""

import statistics

from benchmarks.rigs.cli import Figures, options
from benchmarks.rigs.fieldbus import TcpServer
from benchmarks.rigs.gateway import BASELINE, TRACED, Run, add_agent
from benchmarks.rigs.process import cpu_s, resident_mib


def cost(command: list[str], units: int, seconds: float) -> Figures:
    with Run(command, TcpServer(range(1, units + 1)), poll_ms=100) as run:
        start = run.wait(3)
        before = cpu_s(run.gateway.pid)
        end = run.wait(seconds)
        after, rss = cpu_s(run.gateway.pid), resident_mib(run.gateway.pid)
        run.wait(1)
    delays = sorted(1000 * (run.arrived[key] - run.replies[key].at) for key in run.delivered(start, end))
    return {
        "cpu_ms_per_1000_points": (after - before) * 1e6 / (2 * len(delays)),
        "rate_share": len(delays) / TRACED / (10 * units * (end - start)),
        "forecasts_per_limit": run.forecasts / units,
        "rss_mib": rss,
        "p50_ms": delays[len(delays) // 2],
        "p99_ms": delays[len(delays) * 99 // 100],
        "first_message_s": run.first_message_s,
        "wrong": run.wrong,
    }


def main() -> None:
    parser = options(__doc__, units=32, rounds=3, seconds=12.0)
    add_agent(parser)
    args = parser.parse_args()
    rounds = [[cost(each, args.units, args.seconds) for each in (args.agent, BASELINE)] for _ in range(args.rounds)]
    print("| Figure | Daemon | Script | Ratio |\n|---|---|---|---|")
    for name in rounds[0][0]:
        pick = max if name == "wrong" else statistics.median
        ours, theirs = (pick(figures[name] for figures in side) for side in zip(*rounds, strict=True))
        print(f"| {name} | {ours:.2f} | {theirs:.2f} | {f'{ours / theirs:.2f}' if theirs else ''} |")
