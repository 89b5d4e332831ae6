"""The tables of the config file, each with the checks of its own keys."""
