"""The daemon and `predict` give the same forecasts from the same samples.

scripts/arm/check_user.sh runs this with DAEMON_PYTHON set to an emulated ARM interpreter.
"""

import csv
import os
import random
import shlex
import sys

import numpy as np

from edge_agent.cli.main import main
from edge_agent.simulator.servers.slaves import Slaves
from edge_agent.simulator.servers.slaves_io import serve_tcp
from tests.support.processes import wait_for

SHOTS = 30
CONFIG = """
[[bus]]
name = "line"
tcp = "{endpoint}"
timeout = "10s"
[[device]]
name = "press"
bus = "line"
poll = "50ms"
signal = [
    {{ name = "heat", address = 0, scale = 0.1, high = 200, probe_checks = false }},
    {{ name = "load", address = 1 }},
    {{ name = "shots", address = 2, fault_words = [0x8000] }},
]
[[model]]
path = "mould"
trigger = "press.shots"
"""


def shots(count, seed):
    chance, heat, load = random.Random(seed), 50.0, 50
    for _ in range(count):
        load = chance.randrange(100) if chance.random() < 0.1 else load
        heat += (30 + load / 2 - heat) / 8
        yield round(chance.gauss(heat, 0.2), 1), load


def write_csv(path, rows):
    path.write_text("time,heat,load\n" + "".join(f"{time},{heat},{load}\n" for time, heat, load in rows))


def test_the_daemon_and_predict_agree(site, tmp_path):
    model, live, out = tmp_path / "mould", tmp_path / "live.csv", tmp_path / "out.csv"
    write_csv(tmp_path / "past.csv", ((1_700_000_000 + 60 * row, *shot) for row, shot in enumerate(shots(600, 0))))
    options = ["--target", "heat", "--steps", "3", "--per-row", "--method", "lstm", "--effort", "0.02"]
    assert main(["train", str(tmp_path / "past.csv"), *options, "--out", str(model)]) == 0

    # The counter reads as a fault until the daemon is connected, so that no forecast is missed.
    registers, client = {0: 0, 1: 0, 2: 0x8000}, site.broker.client()

    def forecasts():
        return [each for each in client.payloads("edge/t/forecast/+") if each["model"] == "mould" and each["value"]]

    played = list(shots(SHOTS, 1))
    with serve_tcp(Slaves({1: registers}, "tcp")) as endpoint:
        site.write(CONFIG.format(endpoint=endpoint))
        site.start(agent=[*shlex.split(os.environ.get("DAEMON_PYTHON", sys.executable)), "-m", "edge_agent"])
        client.wait("edge/t/readings/press")
        for number, (heat, load) in enumerate(played):
            registers.update({0: round(heat * 10), 1: load, 2: number})
            wait_for(lambda number=number: len(forecasts()) > number, "a forecast")

    write_csv(live, ((forecast["time"], *shot) for forecast, shot in zip(forecasts(), played, strict=True)))
    assert main(["predict", str(model), str(live), "--out", str(out)]) == 0
    rows = list(csv.DictReader(out.read_text().splitlines()))
    for figure in ("value", "low", "high"):
        published = np.ravel([forecast[figure] for forecast in forecasts()])
        assert np.ptp(published) > 5
        np.testing.assert_allclose([float(row[figure]) for row in rows], published, atol=0.011)
