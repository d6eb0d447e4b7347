"""Defines the errors that the package raises on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """Raised for invalid settings, data or paths.

    The message gives the cause and the remedy. The command line prints it and exits with status 2.

    Args:
        *args: The message, as for `ValueError`.

    Example:
        >>> from keras_ensembles import InputError, build_member
        >>> try:
        ...     build_member("resnet-9-16", (32, 32, 3), 10)
        ... except InputError as error:
        ...     print(error)
        There is no resnet of depth 9. The nearest valid depths are 8 and 14.
    """


class TrainingError(RuntimeError):
    """Raised when training has started and cannot produce a usable member.

    Typical causes are a loss that diverges and a worker that keeps dying. The command line prints
    the message and exits with status 1.

    Args:
        *args: The message, as for `RuntimeError`.

    Example:
        ```python
        try:
            keras_ensembles.train("digits", "runs/digits", recipe="paper", learning_rate=1e20)
        except keras_ensembles.TrainingError as error:
            print(error)
        ```
    """


def unknown_name(kind: str, name: str, known: Iterable[str]) -> InputError:
    """Returns the error for a name that is not in `known`, and suggests the closest one."""
    choices = sorted(known)
    message = f"Unknown {kind} {name!r}."
    if nearest := difflib.get_close_matches(name.lower(), choices, n=1):
        message += f" Did you mean {nearest[0]!r}?"
    if len(choices) <= 12:
        message += f" Choose from: {', '.join(choices)}."
    return InputError(message)


def missing_extra(what: str, extra: str) -> str:
    """Returns the message that the feature `what` needs an optional dependency."""
    return f'{what} needs the `{extra}` extra. In the checkout: pip install ".[{extra}]"'
