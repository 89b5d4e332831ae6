"""Builds the network of the built-in forecaster, from random simulated plants and nothing real."""
