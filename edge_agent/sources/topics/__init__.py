"""Signals that other programs publish on the broker."""
