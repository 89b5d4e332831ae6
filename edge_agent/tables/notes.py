"""What the reader assumed and what it left out."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field


@dataclass
class Notes:
    added: dict[str, None] = field(default_factory=dict)  # in order, and once even if every sheet has it
    unread: dict[str, str] = field(default_factory=dict)
    missing: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))  # column -> mark -> cells
    has_tags: bool = False  # with times of their own

    def add(self, sentence: str) -> None:
        self.added[sentence] = None

    def sentences(self) -> tuple[str, ...]:
        columns = [name for name, marks in self.missing.items() if marks.total()]
        marks = sum(self.missing.values(), Counter())
        if not marks:
            return tuple(self.added)
        causes = _first_few([f"{mark} ({count:,})" for mark, count in marks.most_common()])
        cells = f"{counted(marks.total(), 'cell')} of {_first_few([quoted(name) for name in columns])}"
        return (*self.added, f"Read {cells} as missing: {causes}.")


def _first_few(items: list[str]) -> str:
    return ", ".join(items[:5]) + (f" and {len(items) - 5:,} more" if len(items) > 5 else "")


def counted(count: int, thing: str) -> str:
    return f"{count:,} {thing}{'' if count == 1 else 's'}"


def quoted(cell: object) -> str:
    """A cell, short and without control characters, for a message."""
    text = "".join(char if char.isprintable() else " " for char in str(cell).strip())
    return f'"{text[:60]}..."' if len(text) > 63 else f'"{text}"'
