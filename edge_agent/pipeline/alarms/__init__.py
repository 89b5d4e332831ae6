"""What raises and clears each alarm, and the book that keeps their state."""
