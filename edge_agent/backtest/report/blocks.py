"""A report is a list of these. A plain `str` in them is always text, so a user's names can never become markup."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["alarm", "warning", "good", "neutral"]


class Html(str):
    """Markup that is already safe."""


@dataclass(frozen=True)
class Link:
    """To a place on the same page."""

    text: str
    anchor: str

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True)
class Heading:
    """Opens a section."""

    text: str
    anchor: str = ""


@dataclass(frozen=True)
class Verdict:
    tone: Tone
    headline: str
    reasons: Sequence[str] = ()


@dataclass(frozen=True)
class Text:
    text: str
    small: bool = False


@dataclass(frozen=True)
class Listing:
    """One without rows is left out."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class Charts:
    """Side by side where there is room. Only a page shows them."""

    title: str
    charts: Sequence[Html]


ReportBlock = Heading | Verdict | Text | Listing | Charts
