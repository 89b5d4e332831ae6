"""Configs of any size. Device `dN` is unit N of the one bus."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

HEAT = ("bearing", "motor", "coolant", "screw")
TEMPERATURES = [f'name = "{name}", address = {n}, scale = 0.1, high = 70' for n, name in enumerate(HEAT)]


def write_config(
    folder: Path,
    link: str,
    broker_port: int,
    units: Iterable[int],
    signals: Sequence[str] = TEMPERATURES,
    poll_ms: int = 1000,
    more: str = "",
) -> Path:
    """`link` is the bus's keys, each of `signals` the keys of one signal, and `more` further tables."""
    text = f'[gateway]\nname = "t"\nstate_dir = "state"\n[mqtt]\nhost = "127.0.0.1"\nport = {broker_port}\n'
    text += f'[[bus]]\nname = "line"\n{link}\n'
    listed = ", ".join(f"{{ {signal} }}" for signal in signals)
    for unit in units:
        text += f'[[device]]\nname = "d{unit}"\nbus = "line"\nunit = {unit}\n'
        text += f'poll = "{poll_ms}ms"\nsignal = [{listed}]\n'
    (folder / "agent.toml").write_text(text + more, encoding="utf-8")
    return folder / "agent.toml"


def modbus_server_table(port: int, signals: int) -> str:
    places = ", ".join(f'"d{1 + n // 4}.{HEAT[n % 4]}" = {16 * (n + 1)}' for n in range(signals))
    return f'[modbus_server]\nlisten = "127.0.0.1:{port}"\nautomatic = false\naddresses = {{ {places} }}\n'


def model_tables(model: Path, folder: Path, count: int, signals: Mapping[str, str]) -> str:
    """A copy of the model for each device, so that none shares a session with another."""
    text = ""
    for unit in range(1, count + 1):
        shutil.copytree(model, folder / f"m{unit}")
        names = ", ".join(f'{theirs} = "d{unit}.{ours}"' for theirs, ours in signals.items())
        text += f'[[model]]\npath = "m{unit}"\nsignals = {{ {names} }}\n'
    return text
