"""Searches for a method's settings. Each spends a budget of evaluations, so a seed repeats it on any machine."""
