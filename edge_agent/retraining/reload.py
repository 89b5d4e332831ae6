"""Has a running daemon take up the models that are now on the disk."""

import os
import time
from pathlib import Path

from edge_agent.core.errors import UserError
from edge_agent.core.system.model_handover import RELOAD_REQUEST
from edge_agent.store.folder import lock

PATIENCE_S = 15


def request_reload(state_dir: Path) -> str:
    """Returns what came of it, for the user."""
    request, deadline = state_dir / RELOAD_REQUEST, time.monotonic() + PATIENCE_S
    try:
        try:
            os.close(lock(state_dir, 0))
            return "The daemon is not running, and will load the change when it starts."
        except UserError:
            request.touch()
        while time.monotonic() < deadline:
            if not request.exists():
                return "The daemon is reloading."
            time.sleep(0.1)
    except OSError:
        pass
    return "The daemon has not taken the change. Reload it: sudo systemctl reload edge-agent"
