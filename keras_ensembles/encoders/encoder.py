"""What an encoder does: raw inputs to what members take, as arrays and as Keras layers."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import keras
import numpy as np
import tensorflow as tf

from keras_ensembles.config.recipe import ClassNames, Part
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.examples import content_hashes
from keras_ensembles.data.schema import Schema, Shape
from keras_ensembles.targets.target import Outputs

Answer = Callable[..., Outputs]  # From encoded inputs, and perhaps whether each is odd.
Signature = tuple[Callable[..., Outputs], list[tf.TensorSpec]]
ExportSample = tuple[Any, dict[str, dict[str, Any]]]  # Raw inputs, and each signature's arguments.


class Focus(NamedTuple):
    stretches: Sequence[tuple[int, int]] = ()  # Of the statistics. None are all of them.
    by_angle: bool = False  # Whether each counts by its direction alone.
    slack: float = 1.0  # Times the usual limit.


class Encoder(abc.ABC):
    """By default a dataclass of JSON values. A recipe makes one."""

    kind: ClassVar[str]
    # Whether `encode` gives the same bits on every processor and in every batch.
    is_exact: ClassVar[bool] = True
    shape: Shape | None  # That images are brought to.
    mean: tuple[float, ...]  # What members subtract from each channel.

    @classmethod
    def restore(cls, stored: dict[str, Any], model: keras.Model) -> Self:
        return cls(**stored)

    def get_config(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).__annotations__}

    @property
    def parts(self) -> tuple[Part, ...]:
        """The stretches of the encoded vector that a member may be given alone."""
        return ()

    @property
    def class_names(self) -> ClassNames | None:
        """Of an encoder that has just been made for training, and can read them."""
        return None

    @property
    def identity(self) -> list[str] | None:
        """What decides the encoding, beside the training examples."""
        return None

    def digests(self, raw: Any, encoded: np.ndarray) -> np.ndarray:
        """A hash of each input that is the same on every processor."""
        return content_hashes(encoded)

    @abc.abstractmethod
    def encode(self, raw: Any, progress: ProgressCallback | None = None) -> np.ndarray: ...

    def encode_few(self, raw: Any) -> np.ndarray:
        """For a server, which asks often. Its last bits may differ from those of `encode`."""
        return self.encode(raw)

    @abc.abstractmethod
    def layers(self) -> tuple[Any, keras.KerasTensor]:
        """`encode` as the first layers of `ensemble.keras`: its inputs, and the encoded ones."""

    def statistics(self, encoded: Any) -> Any:
        """A vector per example, by whose distances an input is unfamiliar. Arrays or tensors."""
        return encoded

    @property
    def lenses(self) -> list[Focus]:
        """The ways to look at the statistics. An input is unfamiliar if it is by any."""
        return [Focus()]

    def baseline_inputs(self, encoded: np.ndarray) -> np.ndarray | None:
        """What the random forest learns from, if there is to be one."""
        return None

    def pictures(self, raw: Any) -> np.ndarray | None:
        """For the report, and for finding copies."""
        return None

    @abc.abstractmethod
    def signatures(
        self, front: keras.Model, answer: Answer, schema: Schema, portable: bool
    ) -> dict[str, Signature]:
        """An export's functions. `portable` keeps to the operations that other runtimes have."""

    def text_inputs(self, schema: Schema) -> dict[str, dict[int, str]]:
        """A portable signature takes each as a number: the sum of those whose patterns match."""
        return {}

    @abc.abstractmethod
    def probes(self) -> Iterator[ExportSample]:
        """Made-up inputs to check an export on."""

    @abc.abstractmethod
    def export_inputs(self, raw: Any) -> dict[str, np.ndarray]:
        """The arguments of `serving_default`."""

    def tokenised(self, given: dict[str, Any], portable: bool) -> dict[str, Any]:
        """Those arguments, with numbers for any free text that the export cannot take raw."""
        return given

    def attachments(self) -> dict[str, str]:
        """The files that a user needs for that, by name."""
        return {}
