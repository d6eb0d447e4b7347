"""Formats lists, numbers and flags for messages."""

import shlex
from collections.abc import Iterable

_MAX_LISTED = 12


def listed(names: Iterable[str], limit: int = _MAX_LISTED) -> str:
    """Returns the first `limit` names, separated by commas, and the number of the rest."""
    names = list(names)
    text, remaining = ", ".join(names[:limit]), len(names) - limit
    return f"{text} and {remaining:,} more" if remaining > 0 else text


def format_flag(name: str, *values: str) -> str:
    """Returns a flag with its list of values, quoted so that it can be pasted into a shell."""
    return f"--{name}={shlex.quote(','.join(values))}"


def format_number(number: float, digits: int = 4) -> str:
    """Rounds to significant digits, with an exponent only for very large or small numbers."""
    return f"{float(f'{number:.{digits}g}'):.12g}"


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as `1 image` or `1,200 images`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
