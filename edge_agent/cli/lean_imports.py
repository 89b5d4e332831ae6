"""For the commands whose memory or start-up time counts."""

import importlib
import sys


def import_structlog() -> None:
    """It imports rich if it finds it, for tracebacks that are not used here. That costs 5 MiB, and time."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]
