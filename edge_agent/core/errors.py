"""The one error that a user, not a programmer, can put right."""

import difflib
from collections.abc import Iterable


class UserError(Exception):
    """Wrong config, file or arguments: shown as one line, with exit code 2."""

    def __init__(self, place: object, cause: str, cure: str) -> None:
        super().__init__(place, cause, cure)
        self.place, self.cause, self.cure = str(place), cause, cure

    def __str__(self) -> str:
        return f"{self.place}: {self.cause}. {self.cure}" + ("" if self.cure.endswith("?") else ".")


class UnusableSecret(UserError):
    """A password, token or certificate file. It keeps only its own source or output from running."""


def suggest(wrong: str, choices: Iterable[str]) -> str:
    """A cure for a misspelt name: the nearest choice, or else the choices."""
    known = {choice.casefold(): choice for choice in choices}
    if close := difflib.get_close_matches(wrong.casefold(), known, n=1, cutoff=0.7):
        return f'Did you mean "{known[close[0]]}"?'
    names = list(known.values())
    more = ", ..." if len(names) > 40 else ""
    return f"Use one of: {', '.join(names[:40])}{more}" if names else "There is none to choose from"
