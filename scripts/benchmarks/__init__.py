"""One module for each benchmark or study. scripts/bench.py lists and runs them."""
