"""Columns of clean numbers, one for each tag and machine, joined across files."""
