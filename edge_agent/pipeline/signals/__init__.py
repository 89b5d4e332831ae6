"""Readings are checked here, and become the values that limits and predictors trust."""
