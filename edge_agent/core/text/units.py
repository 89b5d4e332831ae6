"""Units are free text, so one unit has several spellings."""

import re
import unicodedata

_ALIASES = {"celsius": "c", "fahrenheit": "f", "r/min": "rpm", "1/min": "rpm", "min-1": "rpm", "percent": "%"}


def same_units(one: str, other: str) -> bool:
    return _plain(one) == _plain(other)


def _plain(units: str) -> str:
    text = re.sub(r"[\s°º]|^deg(?:rees?)?(?=.)", "", units.strip().casefold())
    text = unicodedata.normalize("NFKC", text).casefold().replace("°", "").replace("−", "-")
    return _ALIASES.get(text, text)
