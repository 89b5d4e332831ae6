"""The pipeline run over a table."""
