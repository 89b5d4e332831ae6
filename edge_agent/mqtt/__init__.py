"""The broker connection, topics, delivery, and incoming signals and commands."""
