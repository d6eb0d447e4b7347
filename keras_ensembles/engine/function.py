"""A function of arrays that is defined once, in Keras or TensorFlow, and runs in ONNX Runtime."""

from __future__ import annotations

import logging
import sys
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Protocol

import numpy as np

from keras_ensembles.engine.definition import Definition
from keras_ensembles.engine.libraries import keras_defaults, tf
from keras_ensembles.engine.onnx_runtime import Session
from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

Arrays = dict[str, np.ndarray]

_COMPILING = threading.RLock()  # Tracing changes a model's layers, which functions may share.
_TOLERANCE = 2e-3  # A compiled copy may differ by this share of an output's largest value.


class _Runner(Protocol):
    output_names: list[str]

    def run(self, arrays: Sequence[np.ndarray], names: Sequence[str]) -> Arrays: ...


class CompiledCopy(Protocol):
    """The place where a stored run keeps one function's ONNX model."""

    def read(self) -> bytes | None:
        """Returns the model, or None if it is missing or damaged."""

    def write(self, content: bytes) -> None:
        """Keeps a new model, if it can."""


class Function:
    """Runs a definition in ONNX Runtime where it can be compiled, and otherwise in TensorFlow.

    The definition is only built if there is no compiled copy, so a function that has one never
    imports TensorFlow. Threads may call it at once.

    Attributes:
        stored: Where its compiled copy is kept, if it belongs to a stored run.
        is_heavy: Whether it runs a pre-trained network. Compiling then pays, even if the result
            will not be stored.
        is_quantized: Whether it runs an 8-bit copy, whose outputs differ a little.
    """

    def __init__(self, define: Callable[[], Definition], is_heavy: bool = False) -> None:
        self.stored: CompiledCopy | None = None
        self._define, self.is_heavy = define, is_heavy
        self.is_quantized = False
        self._lock = threading.RLock()
        self._runner: _Runner | None = None
        self._content: bytes | None = None
        self._was_compiled = False
        self._calls: list[Sequence[np.ndarray]] | None = None

    def __call__(self, *arrays: np.ndarray, outputs: Sequence[str] | None = None) -> Arrays:
        """Returns the named outputs, or all of them."""
        runner = self.start()
        if self._calls is not None:
            self._calls.append(arrays)
        return runner.run(arrays, runner.output_names if outputs is None else outputs)

    @property
    def output_names(self) -> list[str]:
        return self.start().output_names

    def load(self) -> None:
        """Opens the compiled copy, if there is one."""
        with self._lock:
            if self._runner is None and self.stored:
                self._runner = Session.open_or_none(self.stored.read())

    def adopt(self, other: Function) -> None:
        """Takes the compiled copy of an equal function of a stored run, if that has one."""
        other.load()
        if other.stored and isinstance(other._runner, Session) and (content := other.stored.read()):
            with self._lock:
                self._runner, self._content, self._was_compiled = other._runner, content, True

    def start(self) -> _Runner:
        """Loads, compiles or traces the function, unless that has been done."""
        with self._lock:
            self.load()
            if self._runner is None and self.stored and (content := self.compile()):
                self.stored.write(content)
            if self._runner is None and self.is_heavy and not _has_gpu():
                self.compile()
            if self._runner is None:
                with keras_defaults():
                    self._runner = _Traced(self._define())
            return self._runner

    def compile(self) -> bytes | None:
        """Returns the function as an ONNX model, which it runs from now on, or else None."""
        with self._lock, _COMPILING, keras_defaults():
            from keras_ensembles.engine.conversion import to_onnx

            if not self._was_compiled:
                definition = self._define()
                try:
                    content = to_onnx(definition).SerializeToString()
                    session = Session(content)
                    if definition.needs_check:
                        _check(session, definition)
                    self._runner, self._content = session, content
                except Exception as error:  # The converter and the runtime raise many kinds.
                    message = "A model cannot be compiled, and runs in TensorFlow (%s)."
                    _log.warning(message, str(error)[:200])
                self._was_compiled = True
            return self._content

    def use(self, content: bytes | None) -> bool:
        """Runs an 8-bit copy of the function from now on. Returns whether that one loads."""
        self._runner = Session.open_or_none(content)
        self.is_quantized = self._runner is not None
        return self.is_quantized

    def quantized(self, exercise: Callable[[], object]) -> bytes:
        """Returns the function in 8 bits, calibrated on the inputs that `exercise` calls it on."""
        import onnx

        from keras_ensembles.engine.quantization import quantize

        calls = self._calls = list[Sequence[np.ndarray]]()
        exercise()
        self._calls = None
        if not (content := (self.stored and self.stored.read()) or self.compile()):
            raise InputError("This run's network cannot be compiled. Leave out --quantize.")
        quantize(model := onnx.load_from_string(content), calls)
        return bytes(model.SerializeToString())


class _Traced:
    """Runs a definition in TensorFlow."""

    def __init__(self, definition: Definition) -> None:
        self._call, self._specs = definition.call, definition.specs
        if definition.is_exact:  # The graph optimiser would reorder its arithmetic.
            self.output_names = list(self._outputs(_sample(definition)))
        else:
            traced = tf.function(lambda *tensors: definition.call(*tensors), autograph=False)
            concrete = traced.get_concrete_function(*definition.specs)
            self._call, self.output_names = concrete, list(concrete.structured_outputs)

    def run(self, arrays: Sequence[np.ndarray], names: Sequence[str]) -> Arrays:
        # On AVX2, oneDNN convolves a batch of one about 500 times as slowly as a batch of two.
        is_lone_image = any(array.ndim == 4 and len(array) == 1 for array in arrays)
        if is_lone_image:
            pairs = zip(arrays, self._specs, strict=True)
            arrays = [x if spec.shape[0] else np.concatenate([x, x]) for x, spec in pairs]
        outputs = self._outputs(arrays)
        return {name: outputs[name].numpy()[: 1 if is_lone_image else None] for name in names}

    def _outputs(self, arrays: Sequence[np.ndarray]) -> Mapping[str, tf.Tensor]:
        with keras_defaults():
            return self._call(*map(tf.constant, arrays))


def _sample(definition: Definition) -> list[np.ndarray]:
    """Returns a random batch of two for each input."""
    random = np.random.default_rng(0)
    return [
        random.uniform(0, 255 if spec.shape.rank == 4 else 1, [x or 2 for x in spec.shape]).astype(
            spec.dtype.as_numpy_dtype
        )
        for spec in definition.specs
    ]


def _check(session: Session, definition: Definition) -> None:
    """Raises a ValueError unless the compiled copy gives the definition's matrices of floats."""
    arrays = _sample(definition)
    expected = definition.call(*map(tf.constant, arrays))
    for name, actual in session.run(arrays, list(expected)).items():
        if actual.dtype.kind == "f" and actual.ndim > 1:
            tolerance = _TOLERANCE * np.abs(actual).max(initial=1e-3)
            if not np.allclose(actual, expected[name], atol=tolerance):
                raise ValueError(f"its output {name!r} would differ")


def _has_gpu() -> bool:
    """Returns whether TensorFlow is in use with a GPU, on which it beats the compiled copy."""
    return "tensorflow" in sys.modules and bool(tf.config.list_physical_devices("GPU"))
