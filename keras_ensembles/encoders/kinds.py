"""What an encoder does, and the table of them."""

from collections.abc import Iterator
from typing import Any, Protocol

import keras
import numpy as np

from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.pixels import Pixels
from keras_ensembles.encoders.signatures import Answer, Probe, Signature
from keras_ensembles.sources.labelled import Layout

# Each is a dataclass of JSON values, with a class method `fit(raw, settings, **options)`.
ENCODERS: dict[str, Any] = {"pixels": Pixels, "columns": Columns}


class Encoder(Protocol):
    @property
    def layout(self) -> Layout: ...

    @property
    def mean(self) -> tuple[float, ...]:
        """What members subtract from each channel."""

    def encode(self, raw: Any) -> np.ndarray: ...

    def layers(self) -> tuple[Any, keras.KerasTensor]:
        """`encode` as the first layers of `ensemble.keras`: its inputs, and the encoded ones."""

    def statistics(self, encoded: np.ndarray) -> np.ndarray:
        """A vector per example, by whose distances an input is unfamiliar."""

    def baseline_inputs(self, encoded: np.ndarray) -> np.ndarray | None:
        """What the random forest learns from, if there is to be one."""

    def pictures(self, raw: Any) -> np.ndarray | None:
        """For the report."""

    def signatures(
        self, front: keras.Model, answer: Answer, portable: bool
    ) -> dict[str, Signature]:
        """An export's functions. `front` holds `layers`. `portable` ones use common operations."""

    def probes(self) -> Iterator[Probe]:
        """Made-up inputs to check an export on."""


def restore_encoder(stored: dict[str, Any]) -> Encoder:
    return (
        Pixels(tuple(stored["shape"]), tuple(stored["mean"]))
        if "shape" in stored
        else Columns(**stored)
    )
