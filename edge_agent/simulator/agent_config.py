"""The text of a config that reads a playback."""

import json
from collections.abc import Iterator, Mapping

from edge_agent.simulator.playback import NO_READING, SAMPLED, Playback, devices_of

BUS = "line"
QUICKEST_POLL_S = 0.05


def agent_config(playback: Playback, gateway: str, link: Mapping[str, object], poll_s: float | None = None) -> str:
    """`link` holds the bus's keys. By default the poll is once a second, or quick enough to see every row."""
    row_s = playback.recording.period_s / playback.speed
    wanted_s = row_s / 2 if playback.recording.period_s > 1 else row_s  # shots and coils come unevenly
    poll = f"{(poll_s or min(max(wanted_s, QUICKEST_POLL_S), 1)) * 1000:.0f}ms"
    return "\n".join([table("[gateway]", name=gateway), table("[[bus]]", name=BUS, **link), *_devices(playback, poll)])


def table(header: str, **keys: object) -> str:
    """One TOML table. JSON spells strings, numbers and arrays the way TOML does."""
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in keys.items() if value is not None)
    return f"{header}\n{''.join(lines)}"


def _devices(playback: Playback, poll: str) -> Iterator[str]:
    for device in devices_of(playback.recording):
        yield table("[[device]]", name=device.name, bus=BUS, unit=device.unit, poll=poll)
        lab = device.lab_delay_s is not None
        for instrument, address in zip(device.instruments, device.addresses, strict=True):
            counted = instrument.type == "int16"
            yield table(
                "[[device.signal]]",
                name=instrument.name,
                address=address,
                type=None if counted else instrument.type,
                scale=None if instrument.resolution == 1 else instrument.resolution,
                units=instrument.units,
                fault_words=[NO_READING] if counted else None,
                high=instrument.high,
                sampled_at=SAMPLED if lab else None,
            )
        if lab:
            yield table("[[device.signal]]", name=SAMPLED, address=device.end, type="uint32")
