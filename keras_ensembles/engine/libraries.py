"""Imports slow libraries when they are first needed, and shields the package from their settings.

A module that predicting imports takes `tf`, `keras` and `sklearn` from here, and postpones its
annotations. SciPy needs no help, since `import scipy` loads each subpackage on first use.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from types import ModuleType
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np
import pandas as pd

from keras_ensembles.config import machine
from keras_ensembles.errors import InputError

Item = TypeVar("Item")

# These options of pandas change what its operations return. Some exist in only one major version.
_PANDAS_OPTIONS = (
    "future.infer_string",
    "future.no_silent_downcasting",
    "future.distinguish_nan_and_na",
    "future.python_scalars",
    "mode.chained_assignment",
    "mode.use_inf_as_na",
)


class _LazyModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        # Tools that inspect modules must not cause the import.
        if name.startswith("__") and name != "__version__":
            raise AttributeError(name)
        if self.__name__ != "sklearn":
            import_tensorflow()
        return getattr(importlib.import_module(self.__name__), name)


if TYPE_CHECKING:
    import keras
    import sklearn
    import tensorflow as tf
else:
    keras, sklearn, tf = map(_LazyModule, ("keras", "sklearn", "tensorflow"))

# An array in training, a Keras tensor in the saved model, or a TensorFlow tensor in a graph.
Tensor: TypeAlias = "np.ndarray | keras.KerasTensor | tf.Tensor"

__all__ = ["Tensor", "keras", "sklearn", "tf"]


def ops_for(values: Tensor) -> ModuleType:
    """Returns NumPy for an array, and `keras.ops`, which has the same functions, for a tensor."""
    return np if isinstance(values, np.ndarray) else keras.ops


@functools.cache
def import_tensorflow() -> None:
    """Imports TensorFlow and Keras without their log, unless TF_CPP_MIN_LOG_LEVEL asks for it."""
    is_verbose = os.environ.get("TF_CPP_MIN_LOG_LEVEL") in ("0", "1")
    wanted = machine.kernel_environment() | ({} if is_verbose else {"TF_CPP_MIN_LOG_LEVEL": "3"})
    with (
        machine.environment(wanted | {"KERAS_BACKEND": "tensorflow"}),
        contextlib.nullcontext() if is_verbose else _without_native_log(),
    ):
        importlib.import_module("tensorflow").config.list_physical_devices()
        backend = importlib.import_module("keras").backend.backend()
    if backend != "tensorflow":
        raise InputError(
            f"Keras was imported with the backend {backend}, and this needs tensorflow. Set "
            "KERAS_BACKEND=tensorflow before importing it, or use another process."
        )
    if not is_verbose:  # Members are retraced on purpose, and a notebook would show every notice.
        logging.getLogger("tensorflow").addFilter(
            lambda x: x.levelno > logging.INFO and "retracing" not in str(x.msg)
        )


@functools.cache
def start_first_session() -> None:
    """Runs an empty session unseen. TensorFlow 2.20 logs the first one, whatever its settings."""
    with _without_native_log(), tf.Graph().as_default(), tf.compat.v1.Session() as session:
        session.run(tf.constant(0))


@contextlib.contextmanager
def _without_native_log() -> Iterator[None]:
    """Hides file descriptor 2, to which TensorFlow writes before it reads any setting."""
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as null_device:
            os.dup2(null_device.fileno(), 2)
        yield
    finally:
        os.dup2(original, 2)
        os.close(original)


class _SharedOverride:
    """Overrides settings of the whole process, from the first thread's entry to the last's exit."""

    def __init__(self) -> None:
        self._lock, self._users, self._restore = threading.Lock(), 0, contextlib.ExitStack()

    @contextlib.contextmanager
    def holding(self, override: contextlib.AbstractContextManager[None]) -> Iterator[None]:
        with self._lock:
            if not self._users:
                self._restore.enter_context(override)
            self._users += 1
        try:
            yield
        finally:
            with self._lock:
                self._users -= 1
                if not self._users:
                    self._restore.close()


_PANDAS_OVERRIDE, _KERAS_OVERRIDE = _SharedOverride(), _SharedOverride()


@contextlib.contextmanager
def array_defaults() -> Iterator[None]:
    """Gives NumPy, pandas and scikit-learn their default settings, and restores them afterwards."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(np.errstate(all="warn", under="ignore"))
        stack.enter_context(_PANDAS_OVERRIDE.holding(_pandas_defaults()))
        if "sklearn" in sys.modules:  # Otherwise nobody can have configured it.
            stack.enter_context(
                sklearn.config_context(transform_output="default", array_api_dispatch=False)
            )
        yield


def each_with_defaults(items: Iterator[Item]) -> Iterator[Item]:
    """Computes each item within `array_defaults`, and leaves the caller's settings in between."""
    while True:
        with array_defaults():
            if (item := next(items, None)) is None:
                return
        yield item


@contextlib.contextmanager
def keras_defaults() -> Iterator[None]:
    """Does what `array_defaults` does, and the same for Keras and TensorFlow, which it imports."""
    policy = keras.config.dtype_policy()  # Each thread has a policy of its own.
    with array_defaults(), _KERAS_OVERRIDE.holding(_keras_defaults()):
        keras.config.set_dtype_policy("float32")
        try:
            yield
        finally:
            keras.config.set_dtype_policy(policy)


@contextlib.contextmanager
def _pandas_defaults() -> Iterator[None]:
    given = {}
    with warnings.catch_warnings(action="ignore"):  # Some of the options are deprecated.
        for name in _PANDAS_OPTIONS:
            with contextlib.suppress(pd.errors.OptionError):
                given[name] = pd.get_option(name)
                pd.reset_option(name)
    try:
        yield
    finally:
        with warnings.catch_warnings(action="ignore"):
            for name, value in given.items():
                pd.set_option(name, value)


@contextlib.contextmanager
def _keras_defaults() -> Iterator[None]:
    config = keras.config
    settings = [
        (config.floatx, config.set_floatx, "float32"),
        (config.epsilon, config.set_epsilon, 1e-7),
        (config.image_data_format, config.set_image_data_format, "channels_last"),
        (tf.config.functions_run_eagerly, tf.config.run_functions_eagerly, False),
    ]
    with contextlib.ExitStack() as stack:
        for read, write, default in settings:
            if (given := read()) != default:
                stack.callback(write, given)
                write(default)
        yield
