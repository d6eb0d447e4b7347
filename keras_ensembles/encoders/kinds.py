"""What an encoder does, and the table of them."""

from collections.abc import Iterator
from typing import Any, Protocol

import keras
import numpy as np

from keras_ensembles.config.recipe import Part
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.encoders.backbones import Backbones
from keras_ensembles.encoders.columns import Columns
from keras_ensembles.encoders.pixels import Pixels
from keras_ensembles.encoders.signatures import Answer, Probe, Signature, Target
from keras_ensembles.sources.labelled import Layout

# Each also has the class methods `fit(raw, settings, **options)`, `restore(stored, model)` and
# `image_side(settings, **options)`, which is the side to read image files at, if it matters.
ENCODERS: dict[str, Any] = {"pixels": Pixels, "columns": Columns, "backbones": Backbones}


class Encoder(Protocol):
    @property
    def is_exact(self) -> bool:
        """Whether `encode` gives the same bits on every processor and in every batch."""

    @property
    def parts(self) -> tuple[Part, ...]:
        """The stretches of the encoded vector that a member may be given alone."""

    @property
    def identity(self) -> list[str] | None:
        """What decides the encoding, beside the training examples."""

    def stored(self) -> dict[str, Any]: ...

    @property
    def layout(self) -> Layout: ...

    @property
    def mean(self) -> tuple[float, ...]:
        """What members subtract from each channel."""

    def encode(self, raw: Any, progress: ProgressCallback | None = None) -> np.ndarray: ...

    def layers(self) -> tuple[Any, keras.KerasTensor]:
        """`encode` as the first layers of `ensemble.keras`: its inputs, and the encoded ones."""

    def statistics(self, encoded: Any) -> Any:
        """A vector per example, by whose distances an input is unfamiliar. Arrays or tensors."""

    def baseline_inputs(self, encoded: np.ndarray) -> np.ndarray | None:
        """What the random forest learns from, if there is to be one."""

    def pictures(self, raw: Any) -> np.ndarray | None:
        """For the report."""

    def signatures(
        self, front: keras.Model, answer: Answer, target: Target
    ) -> dict[str, Signature]:
        """An export's functions. `front` holds `layers`."""

    @property
    def text_inputs(self) -> dict[str, list[str]]:
        """Their categories. A portable signature takes each one's place among them, from 1."""

    def export_inputs(self, raw: Any) -> dict[str, np.ndarray]:
        """The arguments of `serving_default`."""

    def probes(self) -> Iterator[Probe]:
        """Made-up inputs to check an export on."""


def kind_of(encoder: Encoder) -> str:
    return next(name for name, kind in ENCODERS.items() if type(encoder) is kind)


def restore_encoder(config: dict[str, Any], model: keras.Model) -> Encoder:
    stored = config["preprocessing"]
    # Format version 1 had two kinds, and did not name them.
    kind = config.get("encoder") or ("pixels" if "shape" in stored else "columns")
    return ENCODERS[kind].restore(stored, model)
