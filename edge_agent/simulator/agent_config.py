"""The text of a config that reads a playback."""

from collections.abc import Iterator, Mapping

from edge_agent.core.manifest import Manifest
from edge_agent.core.text.durations import format_duration
from edge_agent.core.text.toml_writer import table
from edge_agent.simulator.playback import NO_READING, SAMPLED, Playback, PlayedDevice, devices_of
from edge_agent.simulator.recording import Recording

BUS = "line"
QUICKEST_POLL_S = 0.05


def agent_config(
    playback: Playback, gateway: Mapping[str, str], link: Mapping[str, object], poll_s: float | None = None
) -> str:
    """`gateway` and `link` are the keys of [gateway] and [[bus]]. The usual poll is 1 s, or less to see every row."""
    row_s = playback.recording.period_s / playback.speed
    wanted_s = row_s / 2 if playback.recording.period_s > 1 else row_s  # shots and coils come unevenly
    poll = format_duration(poll_s or min(max(wanted_s, QUICKEST_POLL_S), 1)).replace(" ", "")
    return "\n".join(
        [table("[gateway]", **gateway), table("[[bus]]", name=BUS, **link), *_devices(playback, poll, link)]
    )


def model_tables(path: str, manifest: Manifest, recording: Recording, trigger: str | None = None) -> str:
    """A model that was trained on this plant. An estimator's targets are its lab values."""
    devices = {instrument.name: instrument.device for instrument in recording.instruments}
    signals = {each.name: f"{devices[each.name]}.{each.name}" for each in (*manifest.targets, *manifest.inputs)}
    return f"{table('[[model]]', path=path, trigger=trigger)}\n{table('[model.signals]', **signals)}"


def _devices(playback: Playback, poll: str, link: Mapping[str, object]) -> Iterator[str]:
    for device in devices_of(playback.recording):
        names = [*(instrument.name for instrument in device.instruments), SAMPLED]
        own: dict[str, object] = {}
        places: list[dict[str, object]]
        if "mtconnect" in link:
            own, places = {"machine": device.name}, [{"item": name} for name in names]
        elif "opcua" in link:
            places = [{"node": f"ns=2;s={device.name}.{name}"} for name in names]
        else:
            own, places = {"unit": device.unit}, list(_registers(device))
        yield table("[[device]]", name=device.name, bus=BUS, **own, poll=poll)
        lab = device.lab_delay_s is not None
        for instrument, place in zip(device.instruments, places, strict=False):
            yield table(
                "[[device.signal]]",
                name=instrument.name,
                **place,
                units=instrument.units,
                high=instrument.high,
                probe_checks=False if instrument.jumps else None,
                sampled_at=SAMPLED if lab else None,
            )
        if lab:
            yield table("[[device.signal]]", name=SAMPLED, **places[-1])


def _registers(device: PlayedDevice) -> Iterator[dict[str, object]]:
    """Where each instrument is, and then a lab's sampling time."""
    for instrument, address in zip(device.instruments, device.addresses, strict=True):
        counted = instrument.type == "int16"
        yield {
            "address": address,
            "type": None if counted else instrument.type,
            "scale": None if instrument.resolution == 1 else instrument.resolution,
            "fault_words": [NO_READING] if counted else None,
        }
    yield {"address": device.end, "type": "uint32"}
