"""Forecasts and estimates: the built-in forecaster, trained models, and what their paths mean for a limit."""
