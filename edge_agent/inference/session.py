"""The only user of ONNX Runtime: one thread, no telemetry, no memory pool."""

import ctypes
from pathlib import Path

import onnxruntime

from edge_agent.core.errors import UserError

type OnnxSession = onnxruntime.InferenceSession


def open_session(model: Path | bytes) -> OnnxSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1  # the default pool spins between calls
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4  # every error also arrives as an exception
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no other base
        raise broken(model if isinstance(model, Path) else "the network", error) from None


def release_scraps() -> None:
    """Loading frees several copies of each network, which glibc would otherwise keep for ever."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


def broken(place: object, error: Exception | str) -> UserError:
    detail = " ".join(str(error).split()).rstrip(".")
    return UserError(place, f"the network cannot be run ({detail})", "Copy the folder again, or train the model again")
