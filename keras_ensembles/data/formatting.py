"""Formats lists and numbers for messages."""

from collections.abc import Iterable

_MAX_LISTED = 12


def listed(names: Iterable[str]) -> str:
    """Returns the first dozen names, separated by commas, and the number of the rest."""
    names = list(names)
    text, remaining = ", ".join(names[:_MAX_LISTED]), len(names) - _MAX_LISTED
    return f"{text} and {remaining:,} more" if remaining > 0 else text


def format_number(number: float, digits: int = 4) -> str:
    """Rounds to significant digits, with an exponent only for very large or small numbers."""
    return f"{float(f'{number:.{digits}g}'):.12g}"
