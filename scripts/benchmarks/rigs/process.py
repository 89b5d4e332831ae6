"""Real `edge-agent` processes, and what they cost."""

import contextlib
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tests.support.processes import AGENT


class Cost(NamedTuple):
    seconds: float
    mib: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mib:.0f} MiB"


def cpu_s(pid: int) -> float:
    """To the nanosecond; the usual figure has steps of 10 ms."""
    return sum(int(path.read_text().split()[0]) for path in Path(f"/proc/{pid}/task").glob("*/schedstat")) / 1e9


def core_share(pid: int, seconds: float) -> float:
    before = cpu_s(pid)
    time.sleep(seconds)
    return (cpu_s(pid) - before) / seconds


def resident_mib(pid: int | str = "self") -> float:
    return _status_mib(pid, "VmRSS")


def peak_mib(pid: int | str = "self") -> float:
    """From /proc, since the figure that `wait` gives starts at the parent's."""
    return _status_mib(pid, "VmHWM")


def command(*words: object) -> Cost:
    """Run `edge-agent WORDS` to its end."""
    with tempfile.TemporaryFile() as log:
        began, peak = time.perf_counter(), 0.0
        process = subprocess.Popen([*AGENT, *map(str, words)], stdout=log, stderr=log)
        while process.poll() is None:
            peak = max(peak, peak_mib(process.pid))
            time.sleep(0.005)
        log.seek(0)
        assert process.returncode == 0, log.read().decode()[-2000:]
    return Cost(time.perf_counter() - began, peak)


@contextlib.contextmanager
def daemon(config: Path, agent: Sequence[str] = AGENT) -> Iterator[subprocess.Popen[bytes]]:
    """It must run without a traceback until the block ends, or until the caller stops it."""
    log = config.with_name("daemon.log")
    with log.open("ab") as out:
        process = subprocess.Popen([*agent, "run", "--config", config], stdout=out, stderr=out)
    try:
        yield process
    finally:
        process.terminate()
        assert process.wait() <= 0 and "Traceback" not in log.read_text(), log.read_text()[-2000:]


def _status_mib(pid: int | str, field: str) -> float:
    found = re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0
