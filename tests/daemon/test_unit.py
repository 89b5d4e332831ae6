import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from edge_agent.daemon import clock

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


@pytest.mark.parametrize(("error_us", "synced"), [(17_000, True), (16_000_000, False)])
def test_the_clock_is_judged_by_its_error_though_chrony_leaves_the_flag_unsynced(monkeypatch, error_us, synced):
    def adjtimex(timex):
        timex.contents.maxerror = error_us
        return 5  # TIME_ERROR

    monkeypatch.setattr(clock, "_libc", SimpleNamespace(adjtimex=adjtimex))
    assert clock.clock_synced() == synced


def test_the_memory_cap_of_retraining_needs_no_memory_controller():
    code = (
        "import os, time; from edge_agent.retraining.memory import cap_memory;"
        "cap_memory(100 * 50e6 / (os.sysconf('SC_PHYS_PAGES') * os.sysconf('SC_PAGE_SIZE')));"
        "time.sleep(0.2); print('under', flush=True); held = b'x' * 60_000_000; time.sleep(60)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "under\n")
    assert "needs over 48 MiB" in result.stderr
