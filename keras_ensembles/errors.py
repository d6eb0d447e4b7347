"""Defines the errors that the package raises on purpose."""

import contextlib
import difflib
import logging
import re
import shlex
from collections.abc import Iterable, Iterator

# This matches a flag with any value. A shell command, on a line or in backticks, is left alone.
_FLAG = re.compile(
    r"(?P<command>\n  .*|`[^`]*`)|(?<![\w'\"/-])--(?P<off>no)?(?P<name>[a-z_]+)(?![\w-])"
    r"(?:=(?P<value>(?:'[^']*'|\"[^\"]*\"|[^\s'\"])*?)(?=[.,;:)]*(?:\s|$)))?"
)
_commands_running = 0


@contextlib.contextmanager
def naming_flags() -> Iterator[None]:
    """Keeps the flags in messages as they are written, for the duration of a command."""
    global _commands_running
    _commands_running += 1
    try:
        yield
    finally:
        _commands_running -= 1


def for_caller(message: str) -> str:
    """Returns a message with its flags as Python's keywords, unless a command is running."""
    return message if _commands_running else _FLAG.sub(_as_keyword, message)


def get_logger(name: str) -> logging.Logger:
    """Returns a module's logger, whose messages are worded `for_caller`."""

    def reword(record: logging.LogRecord) -> bool:
        record.msg, record.args = for_caller(record.getMessage()), ()
        return True

    (logger := logging.getLogger(name)).addFilter(reword)
    return logger


def _as_keyword(flag: re.Match[str]) -> str:
    if flag["command"]:
        return flag[0]
    if flag["value"] is None:
        return f"`{flag['name']}=False`" if flag["off"] else f"`{flag['name']}`"
    text = "".join(shlex.split(flag["value"]))
    values = [x if re.fullmatch(r"-?\d+(\.\d+)?", x) else repr(x) for x in text.split(",") if x]
    return f"`{flag['name']}={values[0] if len(values) == 1 else '[' + ', '.join(values) + ']'}`"


class _Worded(Exception):
    def __str__(self) -> str:
        return for_caller(super().__str__())


class InputError(_Worded, ValueError):
    """Raised for invalid settings, data or paths.

    The message gives the cause and the remedy. The command line prints it and exits with status 2.
    In Python, it names keywords where the command names flags.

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


class TrainingError(_Worded, RuntimeError):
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
