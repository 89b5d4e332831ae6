"""A gateway's past, written through the real store, that ends shortly before now."""

import asyncio
import time
from datetime import UTC, datetime

import numpy as np
from msgspec import UNSET

from edge_agent.core.commands import LabValue
from edge_agent.core.events import Alarm, Reading
from edge_agent.store.store import Store

PLANT = """
[[bus]]
name = "line"
tcp = "{endpoint}"
timeout = "10s"
[[device]]
name = "head"
bus = "line"
poll = "{poll}"
signal = [
    {{ name = "heat", address = 0, scale = 0.01, high = 90, drivers = ["head.load"], probe_checks = false }},
    {{ name = "load", address = 1, probe_checks = false }},
    {{ name = "lab", address = 2 }},
    {{ name = "shots", address = 3 }},
]
[[model]]
path = "models/spindle"
"""


def plant(endpoint="127.0.0.1:502", poll="10s"):
    return PLANT.format(endpoint=endpoint, poll=poll)


def moment(seconds):
    return datetime.fromtimestamp(seconds, UTC)


def recent(rows, period_s=10.0):
    """The times of readings, half a period off the round numbers."""
    return (time.time() // 600 - 1) * 600 - period_s * (np.arange(rows)[::-1] + 0.5)


def readings(times, device="head", sampled=None, **columns):
    for row, at in enumerate(times):
        values = {name: None if np.isnan(column[row]) else float(column[row]) for name, column in columns.items()}
        own = {name: moment(stamps[row]) for name, stamps in sampled.items()} if sampled else UNSET
        yield Reading(device, moment(at), True, row, values, {}, own)


def alarm(at, change, kind="overheat", signal="head.heat", **fields):
    fields = {"active": change in ("raised", "acknowledged"), "acknowledged": False, "message": ""} | fields
    return Alarm(id=str(at), time=moment(at), signal=signal, kind=kind, change=change, occurrence="1", **fields)


def lab_value(at, value, signal="spindle.heat"):
    return LabValue(signal=signal, value=float(value), time=moment(at))


def record(config, *events):
    async def write():
        clock = [0.0]
        store = Store(config, lambda condition: None, lambda: clock[0])
        for count, event in enumerate(events, 1):
            store.append(event)
            if count % 500 == 0:
                clock[0] += 200
                await store.tick()
        await store.close()

    asyncio.run(write())
