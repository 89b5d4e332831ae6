"""Rebuild the model folders and example configs in models/, from simulated plants, through `edge-agent train`."""

import argparse
import dataclasses
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from edge_agent.core.errors import suggest
from edge_agent.core.manifest import read_manifest
from edge_agent.core.text.toml_writer import table
from edge_agent.simulator.agent_config import agent_config, model_tables
from edge_agent.simulator.plants import cold_rolling, hot_rolling, machine, mould, pickling
from edge_agent.simulator.plants.disturbances import draw_fault
from edge_agent.simulator.plants.machining import long_cuts
from edge_agent.simulator.playback import Playback
from edge_agent.simulator.recorded_file import write_csv
from edge_agent.simulator.recording import Recording

MODELS = Path(__file__).resolve().parents[1] / "models"
PORT = 5020
RUN_H = 2
FIRST_SEED = 5000  # `simulate` and the tests start from 0, so they show data that no model has seen


def machine_shifts() -> Iterator[Recording]:
    """Short runs, so that many faults are seen to begin. A third are of mixed jobs, and the rest of long cuts."""
    for seed in range(FIRST_SEED, FIRST_SEED + 360):
        random = np.random.default_rng(seed)
        kind = (None, "cooler", "bearing", "cooler", None, "cooler", "bearing", "chiller")[seed % 8]
        faults = [draw_fault(kind, seed, RUN_H)] if kind else []
        operations = long_cuts(RUN_H * 3600, random) if seed % 3 else None
        shift = machine.record(seed, RUN_H, faults, operations=operations)
        logged = slice(random.integers(2400), None, 5)  # a gateway may start beside a machine that is already warm
        yield dataclasses.replace(shift, seconds=shift.seconds[logged], values=shift.values[logged])


def casting_runs() -> Iterator[Recording]:
    for seed in range(FIRST_SEED, FIRST_SEED + 24):
        yield mould.record(seed, 24, [draw_fault("channel", seed, 24)] if seed % 2 else [])


@dataclasses.dataclass
class Example:
    purpose: str
    simulate: str  # the plant, and the options that show the model at work
    runs: Callable[[], Iterator[Recording] | list[Recording]]
    train: str
    trigger: str | None = None
    limits: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)


SETTINGS = "water_flow,water_temp,cooling_time,pipe_distance,pipe_count,melt_pressure,extrusion_speed"
COLD = "width,raw_thickness,entry_thickness,exit_thickness,front_tension,back_tension,roll_radius,speed"
HOT = "entry_thickness,exit_width,temperature,speed,slab_width,carbon,silicon,manganese,sulphur,phosphorus"
EXAMPLES = {
    **{
        f"machine-{method}": Example(
            "Forecasts a spindle's bearing 10 minutes ahead, and warns of an overheat",
            "machine --fail bearing@10m",
            machine_shifts,
            f"--method {method} --target bearing --inputs motor,coolant,rpm,load --step 20s --horizon 10m --high 70",
        )
        for method in ("lstm", "bp")
    },
    **{
        f"mould-{method}": Example(
            "Forecasts a casting mould 10 shots ahead, and warns of an overheat",
            "mould --speed 100 --fail channel@2h",
            casting_runs,
            f"--method {method} --target mould --inputs {SETTINGS} --per-row --steps 10 --high 470",
            trigger="die.shot",
        )
        for method in ("lstm", "bp")
    },
    "mould-fwa-lstm": Example(
        "Estimates a casting mould's temperature from the process settings",
        "mould --speed 100",
        lambda: [mould.record(FIRST_SEED, 240)],
        f"--method fwa-lstm --target mould --inputs {SETTINGS} --per-row",
        trigger="die.shot",
    ),
    "pickling-deep-lstm": Example(
        "Estimates a pickling bath's acid and iron between lab samples, and alarms on weak acid",
        "pickling --fail dosing@10m",
        lambda: [pickling.record(FIRST_SEED, 2160)],
        "--method deep-lstm --target hcl,iron --inputs temperature,density,conductivity "
        f"--label-every {pickling.LAB_EVERY}",
        limits={"hcl": {"low": 25}},
    ),
    "cold-rolling-aegru-gpr": Example(
        "Estimates each coil's cold rolling force, and learns from the measured one",
        "cold-rolling --speed 100",
        lambda: [cold_rolling.record(FIRST_SEED, 96)],
        f"--method aegru-gpr --target force --inputs {COLD} --per-row",
        trigger="stand.coil",
    ),
    "hot-rolling-pso-lssvm": Example(
        "Estimates each coil's hot rolling force",
        "hot-rolling --speed 50",
        lambda: [hot_rolling.record(FIRST_SEED, 48)],
        f"--method pso-lssvm --target force --inputs {HOT} --per-row",
        trigger="stand.coil",
    ),
}


def build(name: str, example: Example) -> None:
    with tempfile.TemporaryDirectory() as folder:
        files, elapsed = [], 0.0
        for index, recording in enumerate(example.runs()):
            files.append(Path(folder, f"simulated-{index:03d}.csv"))
            with files[-1].open("w", encoding="utf-8", newline="") as file:
                write_csv(dataclasses.replace(recording, start=recording.start + elapsed), file)
            elapsed += (recording.length_s // 86400 + 1) * 86400
        units = [f"--units={name}={unit}" for name, unit in recording.table().units.items()]
        words = [*(file.name for file in files), *example.train.split(), *units, "--out", str(MODELS / name)]
        subprocess.run([sys.executable, "-m", "edge_agent", "train", *words], cwd=folder, check=True)

    header = (
        f"# {example.purpose}.\n# The model was trained on simulated data, and fits no real plant. To run it:\n"
        f"#   edge-agent simulate {example.simulate} --tcp {PORT}\n#   edge-agent run --config models/{name}.toml\n"
    )
    gateway = {"name": name, "state_dir": f"../state/{name}"}
    tables = (
        header,
        agent_config(Playback(recording), gateway, {"tcp": f"127.0.0.1:{PORT}"}, poll_s=1),
        model_tables(name, read_manifest(MODELS / name), recording, example.trigger),
        *(table(f"[model.limits.{target}]", **limits) for target, limits in example.limits.items()),
    )
    (MODELS / f"{name}.toml").write_text("\n".join(tables), encoding="utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(EXAMPLES)}")
    names = parser.parse_args().names or list(EXAMPLES)
    for name in set(names) - set(EXAMPLES):
        parser.error(f'there is no model "{name}". {suggest(name, EXAMPLES)}')
    failed = []
    for name in names:
        try:
            build(name, EXAMPLES[name])
        except subprocess.CalledProcessError:
            failed.append(name)
    if failed:
        sys.exit(f"Not built: {', '.join(failed)}")


if __name__ == "__main__":
    main()
