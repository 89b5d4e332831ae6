"""Users' data files into one clean table."""
