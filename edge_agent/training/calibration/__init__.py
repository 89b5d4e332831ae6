"""Sets a fitted model's band, its blend and how it goes on learning in service."""
