"""Checks that span several tables."""
