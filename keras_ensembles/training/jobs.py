"""What a worker is asked to do, and what it sends back."""

import dataclasses
import functools
import hashlib
import json
from typing import Any

import numpy as np

from keras_ensembles.config.recipe import Network, Recipe, Views
from keras_ensembles.sources.labelled import Examples


@dataclasses.dataclass(frozen=True, eq=False)
class MemberJob:
    """Everything that decides one member's weights."""

    architecture: str
    classes: int
    examples: Examples
    mean: tuple[float, ...]
    recipe: Recipe
    precision: str
    seed: int
    index: int

    @property
    def network(self) -> Network:
        shape = self.recipe.input_shape(self.examples.shape)
        return Network(self.architecture, shape, self.classes, self.recipe.dropout)

    @functools.cached_property
    def key(self) -> str:
        identity = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        identity.update(examples=self.examples.fingerprint, recipe=_non_default(self.recipe))
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


def _non_default(value: Any) -> Any:
    """Leaves defaults out, so that a field added later keeps every stored key valid."""
    if not dataclasses.is_dataclass(value):
        return float(value) if isinstance(value, int | float) else value
    return {
        field.name: _non_default(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    }


@dataclasses.dataclass(frozen=True, eq=False)
class MemberState:
    """A member after some whole number of epochs."""

    # A finished member's weights. A checkpoint adds random states and the optimiser's.
    arrays: list[np.ndarray]
    history: np.ndarray  # Training loss and accuracy, a row per epoch.
    seconds: float
    finished: bool

    @property
    def diverged(self) -> bool:
        return not all(np.isfinite(array).all() for array in (self.history, *self.arrays))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainRequest:
    """Answered with counts of finished epochs and checkpoints, then the finished state."""

    job: MemberJob
    checkpoint: MemberState | None = None
    checkpoint_seconds: float = 30.0

    @property
    def network(self) -> Network:
        return self.job.network


@dataclasses.dataclass(frozen=True, eq=False)
class LogitsRequest:
    """Answered with the member's float32 logits for `inputs`, which are as in `Examples`."""

    network: Network
    mean: tuple[float, ...]
    views: Views
    weights: list[np.ndarray]
    inputs: np.ndarray


Request = TrainRequest | LogitsRequest
Reply = int | MemberState | np.ndarray
