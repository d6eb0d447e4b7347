"""Whether the `serve` extra is installed. The other modules here import it."""

import importlib.util

from keras_ensembles.errors import InputError, missing_extra


def check_installed(command: str) -> None:
    if not all(map(importlib.util.find_spec, ("fastapi", "uvicorn", "python_multipart"))):
        raise InputError(missing_extra(command, "serve"))
