"""Files, locks and threads."""
