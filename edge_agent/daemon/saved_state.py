"""The predictors' state as bytes, with what is needed to tell how long the daemon was away."""

import math
import time
import zlib
from pathlib import Path
from typing import Any

import msgspec
import structlog

from edge_agent.daemon.clock import clock_synced
from edge_agent.pipeline.pipeline import Pipeline

log = structlog.get_logger()


VERSION = 2  # 0.1.0 wrote no version. Each part of the pipeline names and upgrades its own fields
MOST_COMPRESSED = 2_000_000  # bytes; more would hold up polling, and learned numbers hardly shrink


class _SavedState(msgspec.Struct):
    boot: str
    at: float
    synced_time: float | None
    predictors: dict[str, Any]  # by part of the pipeline
    version: int = 1


def dump_state(pipeline: Pipeline) -> bytes:
    now = _now({})
    now.predictors = pipeline.snapshot(now.at)
    encoded = msgspec.msgpack.encode(now)
    return zlib.compress(encoded, 1 if len(encoded) <= MOST_COMPRESSED else 0)


def restore_state(pipeline: Pipeline, data: bytes, only: str | None = None) -> None:
    """With `only`, that part alone is restored, as if after a long stop."""
    try:
        saved, now = msgspec.msgpack.decode(zlib.decompress(data), type=_SavedState), _now({})
        if saved.version > VERSION:
            raise ValueError(f"it has version {saved.version}, and this edge-agent reads {VERSION}")
        parts = {only: saved.predictors.get(only, {})} if only else saved.predictors
        pipeline.restore(parts, now.at, math.inf if only else _downtime(saved, now))
    except Exception:  # limits and polling must start whatever was saved
        log.exception("saved model state is unusable; learning starts afresh")


def _now(predictors: dict[str, Any]) -> _SavedState:
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    return _SavedState(boot, time.monotonic(), time.time() if clock_synced() else None, predictors, VERSION)


def _downtime(saved: _SavedState, now: _SavedState) -> float:
    if saved.boot == now.boot:
        return now.at - saved.at
    if saved.synced_time and now.synced_time and now.synced_time > saved.synced_time:
        return now.synced_time - saved.synced_time
    return math.inf
