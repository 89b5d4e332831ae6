"""Readings, forecasts and alarms on the gateway's own topics, and commands from them."""
