"""How long an outage the store can bridge."""

from edge_agent.config.settings import Config
from edge_agent.store.formats.database import room
from edge_agent.store.log import QUIET_FORECAST_S
from edge_agent.store.writing.schedule import PACK_EVERY_S

# On the safe side of what scripts/benchmarks/store.py measures.
SAMPLE_BYTES, FLOAT_SAMPLE_BYTES, READING_BYTES, NAME_BYTES, FORECAST_BYTES = 2, 8, 4, 40, 200


def bytes_a_second(config: Config) -> float:
    rate = 0.0
    for device in config.device:
        noisy = sum(signal.topic is not None or str(signal.type).startswith("float") for signal in device.signal)
        reading = READING_BYTES + noisy * FLOAT_SAMPLE_BYTES + (len(device.signal) - noisy) * SAMPLE_BYTES
        rate += reading / device.poll + NAME_BYTES * (1 + len(device.signal)) / max(PACK_EVERY_S, device.poll)
    forecasts = sum(bool(signal.levels) for signal in config.signals.values()) + len(config.model)
    return rate + forecasts * FORECAST_BYTES / QUIET_FORECAST_S


def describe_capacity(config: Config) -> str:
    if not (rate := bytes_a_second(config)):
        return "Outbox: there are no signals to store."
    hours = room(config.history.max_size) / rate / 3600
    size, daily = config.history.max_size / 1e6, rate * 86400 / 1e6
    return f"Outbox: about {hours:.{0 if hours >= 10 else 1}f} hours fit in {size:g} MB, at {daily:.1f} MB a day."
