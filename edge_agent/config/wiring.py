"""Checks across buses and devices."""

from edge_agent.config.settings import Config


def check_wiring(config: Config) -> None:
    """Raise `UserError` where buses and devices contradict one another."""
