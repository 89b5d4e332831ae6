"""`simulate` as a process, read by the real daemon through the config that it wrote."""

import subprocess
import sys

import pytest

from edge_agent.simulator.plants.catalog import PLANTS
from tests.support.processes import AGENT, wait_for


def simulate(*words, **options):
    return subprocess.run([*AGENT, "simulate", *map(str, words)], capture_output=True, text=True, **options)


@pytest.fixture
def serve(processes, broker, tmp_path):
    def start(*words):
        config, client = tmp_path / "agent.toml", broker.client()
        simulator = processes.start("simulate", *words, "--write-config", config)
        wait_for(lambda: "Serving" in simulator.log.read_text(), "the simulator")
        with config.open("a") as file:
            file.write(f"\n[mqtt]\nport = {broker.port}\n")
        processes.start("run", "--config", config)
        return simulator, client

    return start


def test_a_plant_on_a_faulty_line_is_read_as_simulated(serve, tmp_path):
    link = tmp_path / "line"
    options = ("--seed", 3, "--duration", "1h", "--from", "30m", "--speed", 0.001, "--link", link)
    simulator, client = serve("machine", *options, "--fault", "2:dead", "--fault", "3:split")
    recording = PLANTS["machine"].record(3, 1, ())
    row = dict(zip(recording.names, recording.values[1800].tolist(), strict=True))
    for device, count in (("head", 3), ("drive", 3)):
        values = client.wait(f"edge/machine/readings/{device}", lambda reading: not reading["faults"])["values"]
        assert len(values) == count
        assert values.items() <= row.items()
    assert set(client.wait("edge/machine/readings/axis")["values"].values()) == {None}

    simulator.terminate()
    assert simulator.wait() == 0
    assert not link.is_symlink()


def test_a_file_is_played_over_tcp_from_a_time_of_day(serve, tmp_path):
    rows = (f"2024-03-01 {hour}:45;{hour},5;;0" for hour in range(11, 16))
    (tmp_path / "log.csv").write_text("\n".join(["time;temp;rare;rpm", "2024-03-01 10:45;9,5;1;0", *rows]))
    _, client = serve(tmp_path / "log.csv", "--from", "13:45", "--tcp", 0)
    reading = client.wait("edge/recording/readings/recording", lambda reading: "temp" not in reading["faults"])
    assert reading["values"] == {"temp": 13.5, "rare": None, "rpm": 0}


def test_a_file_ends_and_prints_its_config(tmp_path):
    (tmp_path / "log.csv").write_text("t\n1\n2\n3\n")
    result = simulate(tmp_path / "log.csv", "--period", "1s", "--speed", 100)
    assert result.returncode == 0
    assert 'serial = "/dev/pts/' in result.stdout


def test_a_plant_needs_no_extras(tmp_path):
    blocked = "import sys; sys.modules.update(dict.fromkeys(['pandas', 'rich', 'scipy', 'charset_normalizer']))"
    program = f"{blocked}; from edge_agent.cli.main import main; sys.exit(main())"
    words = ["simulate", "mould", "--duration", "2h", "--fail", "channel@1h", "--out", tmp_path / "mould.csv"]
    subprocess.run([sys.executable, "-c", program, *words], check=True)
    assert (tmp_path / "mould.csv").read_text().startswith("time,shot,mould,")


@pytest.mark.parametrize(
    ("words", "cure"),
    [
        ("mold", 'Did you mean "mould"?'),
        ("mould --fail cooler", "channel"),
        ("mould --fault 9:dead", "there is no unit 9"),
        ("mould --speed 0", "--speed"),
        ("mould --tcp 99999", "127.0.0.1:5020"),
        ("mould --out mine", "new file"),
        ("mould --write-config mine", "new file"),
        ("mould --link mine", "another path"),
    ],
)
def test_a_mistake_gets_one_line_and_costs_no_file(words, cure, tmp_path):
    (tmp_path / "mine").write_text("precious")
    result = simulate(*words.split(), cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert cure in result.stderr
    assert (tmp_path / "mine").read_text() == "precious"
