"""Numbers as a report says them."""

import math

from edge_agent.core.manifest import Manifest
from edge_agent.core.text.durations import format_duration

NONE = "–"


def figure(value: float) -> str:
    """Three significant digits, as befits an error."""
    if not math.isfinite(value):
        return NONE
    return f"{value:.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


def amount(value: float, units: str | None) -> str:
    return f"{figure(value)} {units or ''}".rstrip() if math.isfinite(value) else NONE


def level(value: float, units: str | None) -> str:
    """A reading or a limit, with the digits that tell it from its neighbours."""
    return f"{float(f'{value:.5g}'):.10g} {units or ''}".rstrip() if math.isfinite(value) else NONE


def percent(share: float) -> str:
    return f"{figure(100 * share)}%" if math.isfinite(share) else NONE


def duration(seconds: float | None) -> str:
    return NONE if seconds is None else format_duration(round(seconds) if seconds > 10 else seconds)


def count(number: int, thing: str) -> str:
    return f"{number or 'no'} {thing}{'s' * (number != 1)}"


def ahead(manifest: Manifest) -> str:
    """A forecaster's horizon."""
    return count(manifest.steps, "row") if manifest.per_row else format_duration(manifest.steps * manifest.step_s)
