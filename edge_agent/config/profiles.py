"""Device profiles: register maps kept as data."""

from pathlib import Path
from typing import Any


def expand_profiles(document: dict[str, Any], file: Path) -> None:
    """Rewrite each device that names a profile as the plain device that it stands for."""
