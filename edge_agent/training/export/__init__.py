"""A fitted model into a model folder."""
