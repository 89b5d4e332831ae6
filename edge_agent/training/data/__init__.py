"""A table as samples, features and a split in time: the problem that every method is given."""
