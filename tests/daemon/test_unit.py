import re
import subprocess
from pathlib import Path

import pytest

UNITS = Path(__file__).parents[2] / "systemd"


def test_the_unit_is_rated_two_or_lower():
    command = ["systemd-analyze", "security", "--offline=true", UNITS / "edge-agent.service"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"Overall exposure level .*: (\d+\.\d)", report)[1]) <= 2.0


@pytest.mark.parametrize("name", sorted(unit.name for unit in UNITS.iterdir()))
def test_systemd_understands_every_line(tmp_path, name):
    for unit in UNITS.iterdir():
        text = unit.read_text().replace("/opt/edge-agent/current/bin/edge-agent", "/bin/true")
        (tmp_path / unit.name).write_text(text)
    command = ["systemd-analyze", "verify", "--recursive-errors=no", tmp_path / name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
