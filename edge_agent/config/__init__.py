"""TOML into frozen, validated settings."""
