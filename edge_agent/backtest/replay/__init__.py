"""A whole config run over a recording, and its warnings held against what followed."""
