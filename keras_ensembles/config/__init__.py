"""Settings and recipes, as frozen dataclasses. Nothing here imports TensorFlow."""
