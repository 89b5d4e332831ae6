"""A file as lines of cells, and what one cell holds: a number, a date or text."""
