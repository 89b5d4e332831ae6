"""Column names: their units, and when two spellings mean the same column."""

import re
import unicodedata
from collections.abc import Iterable, Sequence

_UNIT = (
    r"[°º˚]\s?[cfk]?|['*o][cf]|rh\s?%|deg(?:rees?)?[ _.]?[cfk]?|celsius|fahrenheit|kelvin"
    r"|[cfk%‰1]|%\s?rh|[vw]t\.?\s?%|pp[mb]|ph|db"
    r"|[kmμun]?(?:[vawnjgslmω]|pa|hz|wh|va|var|nm|ohms?|mol|bar)|[cdmk]?m[23]?|nm3|t|hpa|bar[ag]|psi[ag]?|mmhg|[va][ad]c"
    r"|rpm|rev|r|u|rad|in|ft|lbf?|gal|gpm|lpm|cfm|volts?|amps?|percent|counts?|pcs"
    r"|m?sec(?:ond)?s?|milliseconds?|min(?:ute)?s?|h(?:ou)?rs?|h|d|days?|毫秒|秒|分钟?|小时|度|转"
)
_UNITS = re.compile(rf"(?:{_UNIT})(?:\s?[/·*.]\s?(?:{_UNIT})|\^[-−]?[123]|[-−][12]|(?<=/s)2)*")
_BRACKETED = re.compile(r"[(\[{（【]([^(\[{（【)\]}）】]*)[)\]}）】]")
_DEGREES = re.compile(r"(?:(?<![a-z])deg[ _]?|[°º˚] ?)[cf](?![a-z])|[℃℉]", re.IGNORECASE)
_UNIT_WORDS = {
    1e-9: "ns",
    1e-6: "us|μs|micros(?:econds)?",
    1e-3: "ms|msec|millis|milliseconds?|毫秒",
    1.0: "s|secs?|seconds?|sek(?:unden)?|秒",
    60.0: "mins?|minutes?|minuten|分钟?",
    3600.0: "h|hrs?|hours?|stunden|小时",
    86400.0: "d|days?|tage",
}
_APPENDED = re.compile(r"(.+?)(?:\s*,\s*|\s+/\s*|\s+in\s+|\s*(?=[°℃]))(\S+)(?: \(.*\))?")


def fold(name: str) -> str:
    """A text without the differences that people do not see or mean: case, width, spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def is_unit(text: str) -> bool:
    text = fold(text).strip("()[]")
    return not text.isdigit() and bool(_UNITS.fullmatch(text))


def split_unit(name: str) -> tuple[str, str]:
    """ "Bearing [°C]" as ("Bearing", "°C"). "Bearing (rear)" has no unit."""
    for match in reversed(list(_BRACKETED.finditer(name))):
        before, after = name[: match.start()], name[match.end() :].strip()
        if after == ")" and "(" in before:  # "Humidity (RH(%))"
            before, after = before.rpartition("(")[0], ""
        # In the middle of a name, "(A)" is more often a label than amperes.
        if before.strip() and is_unit(match[1]) and not (after and len(match[1]) == 1 and match[1].isalpha()):
            return f"{before.strip()} {after}".strip(), match[1].strip()
    if (appended := _APPENDED.fullmatch(name)) and is_unit(appended[2]):
        return appended[1], appended[2]
    if (degrees := _DEGREES.search(name)) and (bare := _DEGREES.sub("", name, 1).strip(" _()[]")):
        return " ".join(bare.split()), degrees[0]
    return name, ""


def unit_seconds(text: str) -> float | None:
    """The unit of time that a header or an option names."""
    spaced = fold(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text))
    return next(
        (size for size, names in _UNIT_WORDS.items() if re.search(rf"(?<![a-z])({names})(?![a-z])", spaced)), None
    )


def matches(wanted: str, names: Sequence[str]) -> list[int]:
    """The columns that `wanted` may mean. A closer spelling hides the looser ones."""
    for same in (str, fold, _loose):
        if found := [index for index, name in enumerate(names) if same(name) == same(wanted)]:
            return found
    bare = _loose(split_unit(wanted)[0])
    return [i for i, name in enumerate(names) if _loose(name) == bare or _loose(split_unit(name)[0]) == _loose(wanted)]


def distinct(names: Iterable[str]) -> list[str]:
    """The second "temp" becomes "temp_2"."""
    written = list(names)
    taken, result = set(written), dict[str, None]()
    for name in written:
        free, count = name, 1
        while free in result or (count > 1 and free in taken):
            count += 1
            free = f"{name}_{count}"
        result[free] = None
    return list(result)


def _loose(name: str) -> str:
    """Without the gaps between words, but with those between numbers: T1_1 is not T11."""
    return re.sub(r"(?<!\d)_|_(?!\d)", "", re.sub(r"[ _-]+", "_", fold(name)))
