"""Writes the settings into a docstring, from the same texts as the command's `--help`."""

import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from keras_ensembles.config.settings import FLAGS

Function = TypeVar("Function", bound=Callable[..., Any])

# A setting can take more in Python than a flag can.
_IN_PYTHON = {
    "backbone": "A keras.Model is also taken, with its weights. Several go in a list.",
    "model": "A keras.Model of logits is also taken, or a function `(input_shape, classes)` that "
    "builds one. Only its architecture is used.",
}


def with_setting_docs(function: Function) -> Function:
    """Adds an entry for each setting to the docstring's `Args`, before that of `**settings`."""

    def entries(match: re.Match[str]) -> str:
        indents = {"initial_indent": match[1], "subsequent_indent": f"{match[1]}    "}
        lines = (textwrap.fill(f"{x}: {_text(x)}", 100, **indents) for x in FLAGS)  # type: ignore[arg-type]
        return "\n".join([*lines, match[0]])

    function.__doc__ = re.sub(r"( +)\*\*settings:", entries, function.__doc__ or "")
    return function


def _text(name: str) -> str:
    metadata = FLAGS[name].metadata
    choices = f"One of {', '.join(metadata['choices'])}." if metadata["choices"] else ""
    return " ".join(filter(None, (metadata["help"], choices, _IN_PYTHON.get(name))))
