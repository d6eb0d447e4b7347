"""Feature blocks: the named arrays that encoders produce and members consume."""

import dataclasses
import math
from collections.abc import Sequence

import numpy as np


@dataclasses.dataclass(frozen=True)
class ClassNames:
    """The class names, embedded in the same space as one block's images."""

    texts: tuple[str, ...]
    embeddings: np.ndarray = dataclasses.field(compare=False)  # The shape is `[feature, class]`.


@dataclasses.dataclass(frozen=True)
class FeatureBlock:
    """Describes one output of an encoder, such as one backbone's features at one depth.

    Attributes:
        name: The block's key among a run's features.
        shape: The shape of one example's array: `(features,)`, or that of an image.
        source: What computes it: a backbone's name, or `pixels`, `columns`, `bins`, `sentences`
            or `n-grams`. Recipes choose blocks by this.
        inputs: The names of the inputs that it is computed from.
        identity: Everything other than those inputs that decides its values: the encoder, its
            weights, the image size and the precision. Cache and store keys include it.
        mean: For pixels, the mean of each channel on a scale of 0 to 1, which members subtract.
        class_names: The class names, if they can be compared with the block's features.
        depth: For a backbone's pooled features, their place among its depths, from 1. Otherwise 0.
    """

    name: str
    shape: tuple[int, ...]
    source: str = ""
    inputs: tuple[str, ...] = ()
    identity: str = ""
    mean: tuple[float, ...] = ()
    class_names: ClassNames | None = None
    depth: int = 0

    @property
    def size(self) -> int:
        """The number of values for one example."""
        return math.prod(self.shape)


def concatenated_shape(shapes: Sequence[tuple[int, ...]]) -> tuple[int, ...]:
    """Returns the shape of blocks placed side by side. A single block keeps its shape."""
    return shapes[0] if len(shapes) == 1 else (sum(map(math.prod, shapes)),)
