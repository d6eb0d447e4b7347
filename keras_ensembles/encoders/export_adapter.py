"""An encoder's part of an export: its input tensors, and how they become feature blocks."""

from __future__ import annotations

import abc
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from keras_ensembles.engine.libraries import tf

DEFAULT_SIGNATURE = "serving_default"
BYTES_SIGNATURE = "serving_bytes"  # This one takes images as encoded files.
ROWS_SIGNATURE = "serving_rows"  # This one takes tokens with a text's windows in its own row.
SIGNATURES = (DEFAULT_SIGNATURE, BYTES_SIGNATURE, ROWS_SIGNATURE)


class EncodedTensors(NamedTuple):
    """What an encoder's part of an export computes.

    Attributes:
        features: The feature blocks.
        out_of_range: Boolean vectors that each mark rows as out of distribution.
        outputs: Any outputs of the export that no member has a part in.
    """

    features: Mapping[str, tf.Tensor]
    out_of_range: Sequence[tf.Tensor] = ()
    outputs: Mapping[str, tf.Tensor] = {}


class InputSignature(NamedTuple):
    """Some inputs of an export, and a function that takes a tensor for each of them."""

    specs: list[tf.TensorSpec]
    encode: Callable[..., EncodedTensors]


class ExportAdapter(abc.ABC):
    @abc.abstractmethod
    def signatures(self) -> dict[str, InputSignature]:
        """Returns the inputs of the default signature, and of any other that differs from it."""

    @abc.abstractmethod
    def feed(self, rows: pd.DataFrame, signature: str) -> dict[str, np.ndarray]:
        """Returns the arguments that a client would pass for these rows, in the specs' order."""

    def string_patterns(self) -> dict[str, dict[int, str]]:
        """Returns regular expressions for each string input of a portable export.

        Its signature takes an integer in place of the string. The export format computes that
        integer as the sum of the keys whose expression matches.
        """
        return {}

    def attachments(self) -> dict[str, str]:
        """Returns the content of any files that a client needs to prepare inputs, by name."""
        return {}


def signature_names(columns: Iterable[str]) -> list[str]:
    """Returns a distinct lower-case ASCII identifier for each column, as signatures require."""
    names: list[str] = []
    for column in columns:
        name = re.sub(r"[^a-z0-9]+", "_", column.lower()).strip("_")
        if not name[:1].isalpha() or name == "self":
            name = f"column_{name}".strip("_")
        while name in names:
            name += "_"
        names.append(name)
    return names
