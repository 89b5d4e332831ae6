import tomllib
from pathlib import Path

from edge_agent.config.load import build_config


def config_from(text, folder=Path("/nonexistent")):
    """A Config from TOML text; the [gateway] table may be left out."""
    document = tomllib.loads(text)
    document.setdefault("gateway", {"name": "test"})
    return build_config(document, folder / "agent.toml")
