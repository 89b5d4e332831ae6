"""Limits, horizons and drivers proposed from how a machine has behaved."""
