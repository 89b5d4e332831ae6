"""The `health` payload: figures that tell bad wiring from a dead sensor, and a good model from a bad one."""

from datetime import datetime

from msgspec import Struct, field


class DeviceHealth(Struct, kw_only=True):
    """Counts since start."""

    online: bool = False
    requests: int = 0
    timeouts: int = 0
    crc_errors: int = 0
    strays: int = 0
    exceptions: int = 0
    missed_polls: int = 0
    latency_ms: float | None = None
    worst_latency_ms: float | None = None


class BusHealth(Struct, kw_only=True):
    connected: bool = False
    problem: str | None = None
    load: float = 0.0  # the share of recent time spent in transactions
    echo: bool = False
    noise_bytes: int = 0
    reopens: int = 0
    devices: dict[str, DeviceHealth] = field(default_factory=dict)


class OutboxHealth(Struct, kw_only=True):
    connected: bool = False
    pending: int = 0  # messages that the broker has not acknowledged
    dropped: int = 0
    refused: int = 0
    store_bytes: int = 0
    store_problem: str | None = None


class ModelHealth(Struct, kw_only=True):
    """Live accuracy of one model on one signal, as mean absolute errors in the signal's units."""

    model: str
    signal: str
    scored: int = 0
    error: float | None = None
    no_change_error: float | None = None
    coverage: float | None = None
    drift: float | None = None
    benched: bool = False
    baseline_learned: float | None = None  # 0 to 1, of the healthy baseline of a signal with drivers
    above_baseline: float | None = None  # how much hotter it runs than its load explains


class ProcessHealth(Struct, kw_only=True):
    version: str
    uptime_s: float
    cpu_share: float
    rss_mib: float


class Health(Struct, kw_only=True):
    time: datetime
    clock_synced: bool
    buses: dict[str, BusHealth]
    outbox: OutboxHealth
    models: list[ModelHealth]
    process: ProcessHealth
