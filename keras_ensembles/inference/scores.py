"""The heads and the average in NumPy, for logits that workers have already computed."""

import numpy as np
from scipy import special

HEAD_OF_LOSS = {"cross_entropy": "softmax", "cosine": "l2"}


def apply_head(logits: np.ndarray, head: str) -> np.ndarray:
    if head == "softmax":
        return np.asarray(special.softmax(logits, axis=-1))
    return logits / np.maximum(np.linalg.norm(logits, axis=-1, keepdims=True), 1e-7)


def accuracy(scores: np.ndarray, labels: np.ndarray) -> float:
    return float(np.mean(scores.argmax(axis=-1) == labels))


def disagreement(member_scores: np.ndarray) -> np.ndarray:
    """The share of members, on the first axis, that would not give the ensemble's label."""
    votes = member_scores.argmax(axis=-1)
    return np.asarray(np.mean(votes != member_scores.mean(axis=0).argmax(axis=-1), axis=0))
