"""What a running config can publish, known before the first event."""

from msgspec import Struct


class SignalCatalog(Struct, frozen=True):
    forecasts: dict[str, str]  # signal -> the model that forecasts it
    estimates: dict[str, str | None]  # "model.target" -> its units
    alarms: dict[str, tuple[str, ...]]  # signal, estimate, bus, model or "gateway" -> the kinds that it can raise
    inputs: dict[str, tuple[str, ...]] = {}  # what a trained model estimates or forecasts -> the signals that it reads
