"""Compiles functions that are defined in Keras, and runs them without TensorFlow."""
