"""What every report is made of, for the terminal and as a page."""
