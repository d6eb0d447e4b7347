"""The terms in which an encoder describes an export."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

Outputs = dict[str, tf.Tensor]
Answer = Callable[[tf.Tensor], Outputs]  # From encoded inputs.
Signature = tuple[Callable[..., Outputs], list[tf.TensorSpec]]
Probe = tuple[Any, dict[str, dict[str, Any]]]  # Raw inputs, and each signature's arguments.
