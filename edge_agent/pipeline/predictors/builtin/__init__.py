"""The forecaster that needs no training."""
