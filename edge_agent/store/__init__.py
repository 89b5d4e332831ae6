"""History, the outbox and saved state, in SQLite."""
