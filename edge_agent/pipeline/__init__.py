"""Readings and the time in, events out. Owns no socket, clock or file."""
