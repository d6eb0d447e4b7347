"""The terms in which an encoder describes an export."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

Outputs = dict[str, tf.Tensor]
Answer = Callable[[tf.Tensor], Outputs]  # From encoded inputs.
Signature = tuple[Callable[..., Outputs], list[tf.TensorSpec]]
Probe = tuple[Any, dict[str, dict[str, Any]]]  # Raw inputs, and each signature's arguments.


class Target(NamedTuple):
    portable: bool  # Keep to the operations that other runtimes than TensorFlow have.
    pixel_range: Sequence[float] | None = None  # Of 16-bit files.
