"""The live state in Prometheus's text format. A value that is withheld is left out."""

import asyncio
from collections.abc import Iterator
from typing import get_args

from edge_agent import __version__
from edge_agent.core.alarm_kinds import ALARM_KINDS
from edge_agent.core.events import Outlook
from edge_agent.core.health import Health
from edge_agent.outputs.live import LiveState

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
SAMPLES_PER_TURN = 200  # then the loop is handed back to polling

HELP = {
    "info": "The gateway's name and version",
    "pipeline_alive": "1 while the pipeline makes progress",
    "value": "The latest value of a signal or estimate",
    "value_good": "1 if the signal or estimate has a value, and it is not uncertain",
    "limit": "An alarm limit",
    "estimate_uncertain": "1 while the estimate's band is wider than usual, as its model is unsure",
    "estimate_low": "The bottom of an estimate's 90% band",
    "estimate_high": "The top of an estimate's 90% band",
    "forecast": "The forecast value at the horizon",
    "forecast_low": "The bottom of the forecast's 90% band at the horizon",
    "forecast_high": "The top of the forecast's 90% band at the horizon",
    "outlook": "1 for the signal's present outlook",
    "time_to_limit_seconds": "Until the forecast reaches the limit, if it does",
    "advice": "The highest steady value of the driver at which the signal stays under its limit",
    "machine_off": "1 while the signal's machine is off",
    "recipe": "1 for the recipe in force",
    "alarm_active": "1 while the alarm stands",
    "alarm_unacknowledged": "1 while the alarm stands and nobody has acknowledged it",
    "alarm_info": "The severity and title of a kind of alarm",
    "clock_synced": "1 if the system clock is synchronised",
    "bus_connected": "1 while the port or socket is open",
    "bus_load_ratio": "The share of recent time spent in transactions",
    "bus_noise_bytes_total": "Bytes that belonged to no frame",
    "bus_reopens_total": "Times that the link was opened again",
    "device_online": "1 while the device answers",
    "device_requests_total": "Requests sent",
    "device_timeouts_total": "Requests with no reply in time",
    "device_crc_errors_total": "Damaged replies",
    "device_strays_total": "Replies that matched no request",
    "device_exceptions_total": "Modbus exception replies",
    "device_missed_polls_total": "Polls skipped for want of bus time",
    "device_latency_seconds": "The usual time to reply",
    "broker_connected": "1 while connected to the MQTT broker",
    "outbox_pending": "Messages that the broker has not acknowledged",
    "outbox_dropped_total": "Messages lost to the history's limits",
    "outbox_refused_total": "Messages that the broker refused",
    "store_bytes": "The size of the history on disk",
    "model_error": "The model's live mean absolute error, in the signal's units",
    "model_no_change_error": "The same error for a forecast of no change",
    "model_coverage_ratio": "The share of outcomes inside the 90% band",
    "model_drift": "How far the model's error has drifted",
    "model_above_baseline": "How far the signal runs above what its load explains",
    "model_benched": "1 while the model is set aside",
    "process_uptime_seconds": "Since the daemon started",
    "process_cpu_ratio": "The share of one core in use",
    "process_resident_bytes": "Resident memory",
}

MetricSample = tuple[str, str, float | None]  # name, labels, value


async def render_metrics(live: LiveState) -> bytes:
    families: dict[str, list[str]] = {}
    for count, (name, labels, value) in enumerate(_series(live, live.clock())):
        if value is not None:
            families.setdefault(name, []).append(f"edge_agent_{name}{labels} {float(value)}\n")
        if count % SAMPLES_PER_TURN == SAMPLES_PER_TURN - 1:
            await asyncio.sleep(0)
    return "".join(
        f"# HELP edge_agent_{name} {HELP[name]}.\n"
        f"# TYPE edge_agent_{name} {'counter' if name.endswith('_total') else 'gauge'}\n{''.join(lines)}"
        for name, lines in families.items()
    ).encode()


def _labels(**labels: str) -> str:
    escaped = (text.replace("\\", r"\\").replace('"', r"\"").replace("\n", r"\n") for text in labels.values())
    return "{" + ",".join(f'{key}="{text}"' for key, text in zip(labels, escaped, strict=True)) + "}"


def _series(live: LiveState, at: float) -> Iterator[MetricSample]:
    yield "info", _labels(gateway=live.config.gateway.name, version=__version__), 1
    yield "pipeline_alive", "", live.alive(at)
    for name, point in live.points.items():
        sample, labels = live.value(name, at), _labels(signal=name, units=point.units or "")
        yield "value", labels, sample.value
        yield "value_good", labels, sample.quality == "good"
        for level, limit in live.limits(name).items():
            yield "limit", _labels(signal=name, level=level), limit
        if point.limits.off_when:
            yield "machine_off", _labels(signal=name), live.off(name)
        if recipe := live.recipe(name):
            yield "recipe", _labels(signal=name, recipe=recipe), 1
        if point.estimated:
            yield "estimate_uncertain", labels, sample.quality == "uncertain"
            yield "estimate_low", labels, sample.low
            yield "estimate_high", labels, sample.high
        if name in live.catalog.forecasts:
            forecast = live.forecast(name, at)
            yield "forecast", labels, forecast.value
            yield "forecast_low", labels, forecast.low
            yield "forecast_high", labels, forecast.high
            yield "time_to_limit_seconds", _labels(signal=name), forecast.time_to_limit_s
            if forecast.advice:
                yield "advice", _labels(signal=name, driver=forecast.advice.driver), forecast.advice.value
            for outlook in get_args(Outlook):
                yield "outlook", _labels(signal=name, outlook=outlook), outlook == forecast.outlook
    for source, kinds in live.catalog.alarms.items():
        active = live.active(source)
        for kind in kinds:
            yield "alarm_active", _labels(source=source, kind=kind), kind in active
            if kind in active:
                yield "alarm_unacknowledged", _labels(source=source, kind=kind), not active[kind].acknowledged
    for kind, row in ALARM_KINDS.items():
        yield "alarm_info", _labels(kind=kind, severity=row.severity, title=row.title), 1
    if live.health and live.alive(at):
        yield from _health(live.health)


def _health(health: Health) -> Iterator[MetricSample]:
    yield "clock_synced", "", health.clock_synced
    for bus_name, bus in health.buses.items():
        labels = _labels(bus=bus_name)
        yield "bus_connected", labels, bus.connected
        yield "bus_load_ratio", labels, bus.load
        yield "bus_noise_bytes_total", labels, bus.noise_bytes
        yield "bus_reopens_total", labels, bus.reopens
        for device_name, device in bus.devices.items():
            labels = _labels(bus=bus_name, device=device_name)
            yield "device_online", labels, device.online
            yield "device_latency_seconds", labels, device.latency_ms and device.latency_ms / 1000
            for counter in ("requests", "timeouts", "crc_errors", "strays", "exceptions", "missed_polls"):
                yield f"device_{counter}_total", labels, getattr(device, counter)
    yield "broker_connected", "", health.outbox.connected
    yield "outbox_pending", "", health.outbox.pending
    yield "outbox_dropped_total", "", health.outbox.dropped
    yield "outbox_refused_total", "", health.outbox.refused
    yield "store_bytes", "", health.outbox.store_bytes
    for model in health.models:
        labels = _labels(model=model.model, signal=model.signal)
        yield "model_error", labels, model.error
        yield "model_no_change_error", labels, model.no_change_error
        yield "model_coverage_ratio", labels, model.coverage
        yield "model_drift", labels, model.drift
        yield "model_above_baseline", labels, model.above_baseline
        yield "model_benched", labels, model.benched
    yield "process_uptime_seconds", "", health.process.uptime_s
    yield "process_cpu_ratio", "", health.process.cpu_share
    yield "process_resident_bytes", "", round(health.process.rss_mib * 2**20)
