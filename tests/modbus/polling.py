"""A real Poller on a real event loop."""

import asyncio
import contextlib
import threading
from types import SimpleNamespace

import uvloop

from edge_agent.modbus.poller import Poller
from tests.support.configs import config_from
from tests.support.processes import wait_for


@contextlib.contextmanager
def polling(text, on_poll=lambda: None):
    config = config_from(text)
    seen = SimpleNamespace(polls=[], problems=[])

    def record(device, values, faults):
        seen.polls.append(values | faults)
        on_poll()

    def wait(**expected):
        """Until a new poll has these values or reasons."""
        start = len(seen.polls)
        wait_for(lambda: any(expected.items() <= poll.items() for poll in seen.polls[start:]), str(expected))

    seen.poller, seen.wait = Poller(config.bus[0], config.device, record, seen.problems.append), wait
    stop = threading.Event()

    async def main():
        seen.poller.start()
        await asyncio.to_thread(stop.wait)
        await seen.poller.stop()

    thread = threading.Thread(target=uvloop.run, args=(main(),))
    thread.start()
    try:
        yield seen
    finally:
        stop.set()
        thread.join()


def serial(path):
    return f'serial = "{path}"\nlisten = "0s"\nbaud = 115200\ntimeout = "2s"'
