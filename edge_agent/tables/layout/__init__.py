"""Where the table stands among those lines: its separator, settings, names and rows."""
