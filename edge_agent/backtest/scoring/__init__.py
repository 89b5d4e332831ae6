"""Warnings held against what followed: the one scorer of `replay`, `review`, training and the studies."""
