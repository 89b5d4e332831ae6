"""The pipeline run over a table, and the scoring of what it said there or live."""
