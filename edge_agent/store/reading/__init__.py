"""Queries of the history, from any thread or process."""
