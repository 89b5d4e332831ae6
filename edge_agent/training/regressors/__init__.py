"""Linear, kernel and tree regression."""
