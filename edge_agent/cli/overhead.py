"""Cuts what Python and the libraries add to a command."""

import atexit
import gc
import importlib
import os
import sys


def import_structlog() -> None:
    """It imports rich if it finds it, for tracebacks that are not used here. That costs 5 MiB, and time."""
    if "rich" not in sys.modules:
        sys.modules["rich"] = None  # type: ignore[assignment]
        importlib.import_module("structlog")
        del sys.modules["rich"]


def use_one_blas_thread() -> None:
    """Call it before NumPy is imported. The pipeline's arrays are small, and idle BLAS threads spin."""
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def prepare_long_run() -> None:
    """Each step's paths are short-lived lists, which collections would only walk; so would those at the exit."""
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    use_one_blas_thread()
    import_structlog()
