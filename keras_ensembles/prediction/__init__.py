"""Predicts with a trained ensemble. Nothing here imports training code or TensorFlow."""
