"""Durations, units and TOML as people write them."""
