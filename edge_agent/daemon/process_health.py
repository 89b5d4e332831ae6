"""The process's own figures for `health`."""

import os
import time
from pathlib import Path

from edge_agent import __version__
from edge_agent.core.health import ProcessHealth


class ProcessMeter:
    def __init__(self) -> None:
        self._started = self._at = time.monotonic()
        self._cpu = time.process_time()

    def health(self) -> ProcessHealth:
        """CPU is the share of one core since the last call."""
        at, cpu = time.monotonic(), time.process_time()
        share = (cpu - self._cpu) / (at - self._at)
        self._at, self._cpu = at, cpu
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return ProcessHealth(
            version=__version__,
            uptime_s=round(at - self._started),
            cpu_share=round(share, 4),
            rss_mib=round(pages * os.sysconf("SC_PAGE_SIZE") / 2**20, 1),
        )
