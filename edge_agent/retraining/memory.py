"""A cap on this process's memory that needs no help from the kernel.

systemd's `MemoryMax` does nothing where the memory controller is off, as on Raspberry Pi OS, and a limit on address
space would stop JAX, which reserves far more than it uses.
"""

import os
import re
import sys
import threading
import time
from pathlib import Path

from edge_agent.core.errors import UserError

LOOK_EVERY_S = 0.1


def cap_memory(percent: float) -> None:
    """End the process, with exit code 2, once it holds that share of the machine's memory."""
    most = percent / 100 * os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")

    def watch() -> None:
        while _held() <= most:
            time.sleep(LOOK_EVERY_S)
        cause = f"training needs over {most / 2**20:.0f} MiB, so it was stopped and the model stays as it is"
        cure = "Export the history and train on a PC, or raise the limit"
        print(f"edge-agent: {UserError('--max-memory', cause, cure)}", file=sys.stderr, flush=True)
        os._exit(2)

    threading.Thread(target=watch, name="memory cap", daemon=True).start()


def _held() -> int:
    """Libraries are left out, since the kernel can drop their pages."""
    status = Path("/proc/self/status").read_text()
    return 1024 * sum(map(int, re.findall(r"^(?:RssAnon|VmSwap):\s*(\d+)", status, re.MULTILINE)))
