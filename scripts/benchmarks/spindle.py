"""A real spindle's overheat, end to end and in real time (11 minutes).

It trains on the NIST spindle without the day of the recording, plays the recording with `simulate` over a
pseudo-terminal to the daemon, and reports what a subscriber heard at Mosquitto. Exit code 1 if no warning came first.
"""

import subprocess
import tempfile
import time
from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.rigs.cli import options
from tests.support.processes import AGENT, Processes, wait_for
from tests.support.servers.broker import Client, Mosquitto

FROM = datetime(2016, 10, 7, 13, 45, tzinfo=UTC)
PLAY_S = 660
LIMIT = 60


def train(data: Path, folder: Path, method: str) -> None:
    lines = (data / "tasks/spindle/train.csv").read_text().splitlines(keepends=True)
    (folder / "other_days.csv").write_text("".join(line for line in lines if not line.startswith(f"{FROM:%Y-%m-%d}")))
    task = ["--target", "spindle_temp", "--inputs", "rpm,load", "--steps", "20", "--method", method]
    subprocess.run([*AGENT, "train", folder / "other_days.csv", *task, "--out", folder / "spindle"], check=True)


def complete(config: Path, port: int) -> None:
    """What a user would add to the config that `simulate` wrote: the limit, the model and the broker."""
    line = 'name = "spindle_temp"\n'
    text = config.read_text().replace(line, f"{line}valid = [1, 150]\nhigh = {LIMIT}\n")
    names = ", ".join(f'{name} = "recording.{name}"' for name in ("spindle_temp", "rpm", "load"))
    config.write_text(f'{text}\n[mqtt]\nport = {port}\n\n[[model]]\npath = "spindle"\nsignals = {{ {names} }}\n')


def report(client: Client, began: datetime) -> bool:
    def recorded(payload: dict[str, str]) -> datetime:
        return FROM + (datetime.fromisoformat(payload["time"]) - began)

    readings, forecasts = client.payloads("edge/+/readings/#"), client.payloads("edge/+/forecast/#")
    dropouts = sum("spindle_temp" in reading["faults"] for reading in readings)
    print(f"\n{len(readings)} readings, {dropouts} of them without a temperature")
    for (model, outlook), count in Counter((each["model"], each["outlook"]) for each in forecasts).items():
        print(f"{count} forecasts by {model}: {outlook}")
    warned, lead = None, None
    for event in client.payloads("edge/+/events"):
        print(f"{recorded(event):%H:%M:%S}  {event['kind']} {event['change']}: {event['message']}")
        if event["kind"] == "early-warning":
            warned = recorded(event) if event["active"] else None
        elif event["kind"] == "overheat" and event["active"] and lead is None:
            lead = recorded(event) - warned if warned else timedelta()
    print(f"The warning came {lead.total_seconds():.0f} s before the overheat" if lead else "No warning came first")
    return bool(lead)


def main() -> int:
    parser = options(__doc__)
    parser.add_argument("data", type=Path, help="holds exports/spindle_1hz.csv and tasks/spindle/train.csv")
    parser.add_argument("--method", default="lstm")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        train(args.data, folder, args.method)
        with Mosquitto(folder / "broker") as broker, Processes(folder) as processes:
            client, config = broker.client(), folder / "agent.toml"
            recording = args.data / "exports/spindle_1hz.csv"
            player = processes.start("simulate", recording, "--from", f"{FROM:%H:%M}", "--write-config", config)
            wait_for(lambda: "Serving" in player.log.read_text(), "the simulator")
            began = datetime.now(UTC)
            complete(config, broker.port)
            processes.start("run", "--config", config)
            client.wait("edge/+/readings/#")
            time.sleep(PLAY_S)
    return 0 if report(client, began) else 1
