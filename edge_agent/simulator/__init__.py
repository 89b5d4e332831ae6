"""Simulated plants, served as Modbus slaves."""
