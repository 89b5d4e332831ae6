"""The product as a user gets it: in a fresh venv, away from the checkout."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]


def run(*words, **options):
    return subprocess.run([*map(str, words)], text=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options)


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_warns_and_then_overheats(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv", check=True)
    pip, agent = tmp_path / "venv/bin/pip", tmp_path / "venv/bin/edge-agent"
    url = f"git+file://localhost{ROOT}"
    if source == "wheel":
        run(pip, "wheel", "--no-deps", "--wheel-dir", tmp_path, ROOT, check=True)
        url = next(tmp_path.glob("*.whl")).as_uri()

    run(pip, "install", f"edge-agent @ {url}", check=True)
    for command in ("demo", "train", "inspect"):
        refusal = run(agent, command, *(["x.csv"] if command == "inspect" else []), cwd=tmp_path)
        assert refusal.returncode == 2
        assert "Traceback" not in refusal.stdout

    run(pip, "install", f"edge-agent[demo] @ {url}", check=True)
    shown = run(agent, "demo", "--seconds", 60, cwd=tmp_path, check=True).stdout.lower()
    assert 0 < shown.index(" reaches ") < shown.index("; its limit is")
