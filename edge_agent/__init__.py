"""Modbus sensors in; forecasts and early overheat warnings out over MQTT."""

import os

# ONNX Runtime reads this once, when it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

__version__ = "0.2.0"
