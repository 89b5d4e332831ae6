"""Take the broker away from the real daemon, which may be restarted or killed meanwhile, and count what is lost."""

import signal
import time

from benchmarks.rigs.cli import Figures, add_scenarios, options, show
from benchmarks.rigs.fieldbus import TcpServer
from benchmarks.rigs.gateway import TRACED, Run, add_agent, now

SCENARIOS = {"outage": None, "restart": signal.SIGTERM, "kill": signal.SIGKILL}


def outage(command: list[str], stop: int | None, seconds: float) -> Figures:
    """The broker is down for `seconds`; with `stop`, the gateway gets that signal two thirds in and is restarted."""
    with Run(command, TcpServer(range(1, 9)), poll_ms=250) as run:
        run.wait(3)
        run.broker.stop()
        start, middle = now(), run.wait(seconds * 2 / 3)
        if stop:
            run.gateway.send_signal(stop)
            run.gateway.wait(10)
            run.start_gateway()
        time.sleep(seconds / 3)
        run.broker.start()
        back = now()
        end = run.wait(seconds + 5)
    lost = len(run.served(start - 2, back)) - len(run.delivered(start - 2, back))
    resumed = min((at - back for at in run.arrived.values() if at > back), default=end - back)
    per_second = 32 * TRACED
    during = len(run.served(start, middle)) / (middle - start)
    after = len(run.delivered(back, end - 1)) / (end - 1 - back)
    polled = min(during, after) / per_second
    return {"lost_s": lost / per_second, "polled_share": polled, "resume_s": resumed, "wrong": run.wrong}


def main() -> None:
    parser = options(__doc__, seconds=15.0)
    add_scenarios(parser, SCENARIOS)
    add_agent(parser)
    args = parser.parse_args()
    for name in args.scenarios:
        show(name, outage(args.agent, SCENARIOS[name], args.seconds))
