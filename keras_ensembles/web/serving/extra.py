"""Checks that the `serve` extra is installed, before the modules that need it are imported."""

import importlib.util

from keras_ensembles.errors import InputError, missing_extra


def check_installed(command: str) -> None:
    """Raises `InputError` if the extra that `command` needs is missing."""
    if not all(
        map(
            importlib.util.find_spec,
            ("fastapi", "uvicorn", "python_multipart", "prometheus_client"),
        )
    ):
        raise InputError(missing_extra(command, "serve"))
