"""A small plant with awkward names, and its events."""

from datetime import UTC, datetime

from edge_agent.core.alarm_kinds import kinds_of
from edge_agent.core.events import Alarm, Estimate, Forecast, Reading, SignalState
from edge_agent.core.health import BusHealth, DeviceHealth, Health, ModelHealth, OutboxHealth, ProcessHealth
from edge_agent.core.signal_catalog import SignalCatalog
from edge_agent.outputs.live import LiveState
from tests.support.configs import config_from

ODD_DEVICE, ODD_LABEL, ODD_UNITS = "<b>主轴", "a\"b'\\n {{ 7*7 }}", '<i>"\\{{ 1 }}'
ODD = f"{ODD_DEVICE}.{ODD_LABEL}"
BEARING, ACID = "head.bearing", "bath.acid"

PLANT = f"""
[[bus]]
name = "chain"
tcp = "127.0.0.1:1502"

[[device]]
name = "head"
bus = "chain"
signal = [{{ name = "bearing", address = 0, units = "°C", high = 70 }}, {{ name = "rpm", address = 1 }}]

[[device]]
name = '{ODD_DEVICE}'
bus = "chain"
unit = 2
signal = [{{ name = '''{ODD_LABEL}''', address = 0, units = '{ODD_UNITS}', high = 5 }}]
"""
WATCHED = ("overheat", "early-warning", "sensor")
CATALOG = SignalCatalog(
    forecasts={BEARING: "builtin", ODD: "builtin"},
    estimates={ACID: "g/L"},
    alarms={
        "gateway": kinds_of("gateway"),
        "chain": ("bus",),
        BEARING: WATCHED,
        "head.rpm": ("sensor",),
        ODD: WATCHED,
        **dict.fromkeys((ACID, "bath", "builtin"), ("model",)),
    },
    inputs={ACID: ("head.rpm",)},
)


class Clock:
    def __init__(self):
        self.at = 1000.0

    def __call__(self):
        return self.at


def live_state(tables="", *folder):
    return LiveState(config_from(tables + PLANT, *folder), CATALOG, Clock())


def wait_out(live, seconds):
    """Time passes with the pipeline alive."""
    live.clock.at += seconds
    live.beat()


def reading(bearing=61.5, rpm=9000, fault="no sensor"):
    values = {"bearing": bearing, "rpm": rpm}
    faults = {name: fault for name, value in values.items() if value is None}
    return Reading("head", datetime.now(UTC), True, 0, values, faults)


def odd_reading(value=1.25):
    return Reading(ODD_DEVICE, datetime.now(UTC), True, 0, {ODD_LABEL: value}, {})


def forecast(time_to_limit_s=540.0, signal=BEARING):
    return Forecast(
        signal=signal,
        time=datetime.now(UTC),
        model="builtin",
        horizon_s=[300, 600],
        value=[66, 71],
        low=[65, 68],
        high=[67, 74],
        outlook="safe" if time_to_limit_s is None else "reaching-limit",
        time_to_limit_s=time_to_limit_s,
        limit=70,
    )


def estimate(value=48.5):
    low, high, reason = (None, None, "an input has failed") if value is None else (value - 2, value + 2, None)
    return Estimate(time=datetime.now(UTC), model="bath", target="acid", value=value, low=low, high=high, reason=reason)


def signal_state(signal=BEARING, limits=None, recipe=None, off=False):
    return SignalState(
        signal=signal, time=datetime.now(UTC), limits=limits or {}, recipe=recipe, off=off, suppressed=False
    )


def alarm(kind="overheat", signal=BEARING, change="raised"):
    return Alarm(
        id="1",
        time=datetime.now(UTC),
        signal=signal,
        kind=kind,
        change=change,
        occurrence="1",
        active=change in ("raised", "acknowledged"),
        acknowledged=change == "acknowledged",
        message=f"{signal} has an alarm",
    )


def health():
    devices = {name: DeviceHealth(online=True, requests=40, timeouts=3, latency_ms=12) for name in ("head", ODD_DEVICE)}
    return Health(
        time=datetime.now(UTC),
        clock_synced=True,
        buses={"chain": BusHealth(connected=True, load=0.25, devices=devices)},
        outbox=OutboxHealth(connected=True),
        models=[ModelHealth(model="builtin", signal=ODD, scored=9, error=0.4, no_change_error=1.1, coverage=0.9)],
        process=ProcessHealth(version="1", uptime_s=50, cpu_share=0.01, rss_mib=40),
    )
