"""Seeded physical models of plants. Each module's `record(seed, hours, ...)` returns a `Recording`."""
