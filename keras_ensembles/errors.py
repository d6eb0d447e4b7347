"""The errors that the package raises on purpose."""

import difflib
from collections.abc import Iterable

# What to write in place of a name that an earlier release had.
_REPLACED = {
    ("recipe", "tuned-2"): "tuned",
    **{("analysis", name): f"benchmarks.{name}" for name in ("pretrained", "tables", "labelling")},
}


class InputError(ValueError):
    """A mistake in the settings, the data or a path. The message names cause and remedy."""


class TrainingError(RuntimeError):
    """Training started and could not give a usable member."""


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Returns the error for a name outside `known`, with the nearest one suggested."""
    if new := _REPLACED.get((kind, name.lower())):
        return InputError(f"The {kind} {name} is now called {new}. Write --{kind}={new}.")
    choices = sorted(known)
    message = f"Unknown {kind} {name!r}."
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if len(choices) <= 12:
        message += f" Choose from: {', '.join(choices)}."
    return InputError(message)


def missing_extra(what: str, extra: str) -> str:
    return f'{what} needs the `{extra}` extra. In the checkout: pip install ".[{extra}]"'
