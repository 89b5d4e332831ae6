"""Tests that run on an event loop."""

import asyncio
import functools
import time

import uvloop


def on_loop(test):
    @functools.wraps(test)
    def run(*arguments, **fixtures):
        uvloop.run(test(*arguments, **fixtures))

    return run


async def until(condition, timeout=30):
    """The first true result. The timeout only ends a hang."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(0.01)
    return result
