"""Modbus RTU, ASCII and TCP: frames, read plans, scheduling, transactions and a server."""
