"""The type of the values that the same code handles in several forms."""

from typing import TypeAlias

import keras
import numpy as np
import tensorflow as tf

# An array in training, a Keras tensor in the saved model, or a TensorFlow tensor in an export.
Tensor: TypeAlias = np.ndarray | keras.KerasTensor | tf.Tensor
