"""Cells into numbers: decimal marks, thousands, states, and the marks that mean no reading."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from math import nan
from typing import NamedTuple

import numpy as np
import pandas as pd

from edge_agent.core.arrays import Floats
from edge_agent.core.errors import UserError
from edge_agent.tables import vocabulary
from edge_agent.tables.names import fold, is_unit
from edge_agent.tables.notes import quoted

_NUMBER = re.compile(r"([-+]?) *([.,]?\d(?:[\d.,'’ ]*\d)?[.,]?)([eE][-+]?\d+)?(-?) ?(\D.*)?", re.ASCII)
_DIGITS = {
    ".": re.compile(r"(\d*|[1-9]\d{0,2}(?:[,'’ ]\d{3})+|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?"),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.'’ ]\d{3})+)(?:,(\d*))?"),
}
_NO_READING = re.compile(r"[-+–—*?_/. ]*|#[^ ]*[!?]|#+|#n[/.]?[a-z]|-?1\.#.*|[<>]=? ?[\d.,]+")
_TEXT = "holds text"
_OVERLOAD = 1e30  # instruments write 9.9E+37; PLCs the largest float32
_PLACEHOLDERS = (
    *(999, 999.25, 999.9, 999.99, 6999, 7999, 8888, 9999, 9999.9, 9999.99, 99999, 99999.9, 999999),
    *(327.67, 327.68, 3276.7, 3276.8, 6553.5, 32767, 32768, 65535, 2**31 - 1, 2**31, 2**32 - 1),  # a register's ends
)


class Number(NamedTuple):
    """A cell's value if the decimal mark is a point, and if it is a comma. NaN where it cannot be."""

    point: float
    comma: float
    unit: str

    @property
    def mark(self) -> str | None:
        """The decimal mark that this cell proves."""
        return "." if self.comma != self.comma else "," if self.point != self.point else None

    @property
    def written(self) -> str:
        """The mark in a cell like 1.234."""
        return "." if abs(self.point) < abs(self.comma) else ","


@dataclass
class NumberColumn:
    values: Floats
    unit: str = ""
    stray: Counter[str] | None = None  # the cells that are neither numbers nor blank
    unread: str = ""  # why it is no column of numbers


def parse_number(cell: str) -> Number | None:
    text = unicodedata.normalize("NFKC", cell).strip(" \t'\"=").replace("−", "-").replace("–", "-")
    if not (match := _NUMBER.fullmatch(text)):
        return None
    sign, digits, exponent, minus_after, unit = match.groups("")
    if (unit and not is_unit(unit)) or (sign and minus_after):
        return None
    values = []
    for mark, pattern in _DIGITS.items():
        parts = None if exponent and "," in digits and mark == "." else pattern.fullmatch(digits)
        if parts and exponent and "." in parts[1]:
            parts = None  # nobody groups thousands before an exponent
        whole = "".join(filter(str.isdigit, parts[1])) if parts else ""
        values.append(float(f"{sign or minus_after}0{whole}.{parts[2] or 0}{exponent}") if parts else nan)
    return Number(values[0], values[1], unit) if any(value == value for value in values) else None


def means_no_reading(cell: str) -> bool:
    text = fold(cell)
    return text in vocabulary.NO_READING or bool(_NO_READING.fullmatch(text))


def decimal_mark(numbers: Iterable[Number | None]) -> str | None:
    """The mark that most of the telling cells have: 1,5 tells, 1,234 and 12 do not."""
    votes = Counter(number.mark for number in numbers if number and number.mark)
    return votes.most_common(1)[0][0] if votes else None


def read_column(
    cells: pd.Series, place: str, stated: str | None, likely: str | None, usual: str | None
) -> NumberColumn:
    """The decimal mark is the `stated` one, else the column's own, else the `likely` one that other columns show.

    Where every cell is like 1.234, the separator's `usual` mark is taken as a decimal mark, and the other refused.
    """
    if cells.dtype.kind in "fiub":
        return NumberColumn(cells.to_numpy(float))
    codes, unique = pd.factorize(cells.to_numpy(object))
    texts = {index: cell for index, cell in enumerate(unique) if isinstance(cell, str)}
    sample = [parse_number(cell) for cell in list(texts.values())[:: len(texts) // 500 + 1]]
    if len(texts) > max(5000, len(unique) / 2) and not any(sample):  # identifiers, or a second time
        return NumberColumn(np.full(len(cells), nan), unread=_TEXT)
    mark = stated or decimal_mark(sample) or likely
    values = np.array([*(_plain(cell, mark) for cell in unique), nan], float)
    texts = {index: texts[index] for index in np.flatnonzero(np.isnan(values[:-1])).tolist()}
    numbers = {index: number for index, cell in texts.items() if (number := parse_number(cell))}
    mark = mark or decimal_mark(numbers.values()) or _unproven_mark(numbers, texts, place, usual)
    for index, number in numbers.items():
        values[index] = number.point if (number.mark or mark) == "." else number.comma
    others = {index: fold(cell) for index, cell in texts.items() if np.isnan(values[index]) and cell.strip()}
    unknown = [index for index, word in others.items() if not means_no_reading(word)]
    counts = np.bincount(codes[codes >= 0], minlength=len(values))
    read = np.isfinite(values)
    if np.isin(values[read], (0, 1)).all():  # among measurements, "off" is no zero
        for index in unknown:
            values[index] = vocabulary.STATES.get(others[index].rstrip("."), nan)
        unknown = [index for index in unknown if np.isnan(values[index])]
        is_text = counts[unknown].sum() > max(2, 0.05 * len(cells)) or bool(unknown and np.isnan(values).all())
    else:
        is_text = counts[unknown].sum() > counts[read].sum() and len(unknown) >= read.sum()
    units = sorted({number.unit for number in numbers.values()} - {""})
    if is_text or len(units) > 1:
        reason = _TEXT if is_text else f"mixes the units {units[0]} and {units[1]}"
        return NumberColumn(np.full(len(cells), nan) if units[1:] else values[codes], unread=reason)
    stray = Counter({quoted(texts[index]): int(counts[index]) for index in others if np.isnan(values[index])})
    return NumberColumn(values[codes], "".join(units), stray)


def _plain(cell: str | float, mark: str | None) -> float:
    """The quick way, for the many plain numbers in a column that has a few words."""
    if not isinstance(cell, str):
        return cell
    if mark is None or "_" in cell or (mark == "," and "." in cell):
        return nan
    try:
        return float(cell.replace(mark, "."))
    except ValueError:
        return nan


def _unproven_mark(numbers: dict[int, Number], texts: dict[int, str], place: str, usual: str | None) -> str:
    ambiguous = [index for index, number in numbers.items() if number.point != number.comma]
    if not ambiguous:
        return "."
    # 987 beside 1.012 looks like thousands, whatever the separator.
    hundreds = any(number.point == number.comma and 100 <= abs(number.point) < 1000 for number in numbers.values())
    if usual and not hundreds and all(numbers[index].written == usual for index in ambiguous):
        return usual
    number = numbers[ambiguous[0]]
    cause = f'"{texts[ambiguous[0]].strip()}" could be {number.point:g} or {number.comma:g}'
    raise UserError(place, cause, "Give --decimal point or --decimal comma")


def drop_marks(values: Floats, stated: Iterable[float]) -> Counter[str]:
    """Blank overload marks, and placeholders such as -9999 that lie far from everything else in the column."""
    sizes = np.abs(values)
    marked = (sizes >= _OVERLOAD) | np.isin(values, list(stated))
    suspect = (sizes >= min(_PLACEHOLDERS)) & ~marked
    suspect[suspect] = np.isin(sizes[suspect], _PLACEHOLDERS)
    if suspect.any():
        rest = values[~(suspect | marked | np.isnan(values))]
        low, high = (rest.min(), rest.max()) if len(rest) else (0, 0)
        marked |= suspect & (values < min(0, 10 * low))
        if len(np.unique(rest)) > 2:  # a set point may well be 0 or 9999
            marked |= suspect & (values > 10 * max(high, -low))
    marks, counts = np.unique(values[marked], return_counts=True)
    values[marked] = nan
    return Counter({f"{mark:g}": int(count) for mark, count in zip(marks, counts, strict=True)})
