"""What a member is, what a worker is asked to do with one, and what it sends back."""

import abc
import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_ensembles.config.recipe import Network, Recipe, Views
from keras_ensembles.data.examples import Examples


class Member(abc.ABC):
    """A frozen value. Its text is a part of its store key."""

    @abc.abstractmethod
    def fit(self, request: "TrainRequest") -> Iterator["int | MemberState"]:
        """May yield counts of finished epochs and checkpoints. Last comes the finished state."""

    @abc.abstractmethod
    def logits(self, request: "LogitsRequest") -> np.ndarray: ...

    @abc.abstractmethod
    def model(self, network: Network, arrays: list[np.ndarray]) -> keras.Model:
        """The finished member, as a functional model of logits."""


@dataclasses.dataclass(frozen=True, eq=False)
class MemberJob:
    """Everything that decides one member's weights."""

    member: Member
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
        return Network(str(self.member), shape, self.classes, self.recipe.dropout)

    def model(self, state: "MemberState") -> keras.Model:
        return self.member.model(self.network, state.arrays)

    @functools.cached_property
    def key(self) -> str:
        identity = {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
        identity.update(examples=self.examples.fingerprint, recipe=_non_default(self.recipe))
        identity["architecture"] = str(identity.pop("member"))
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
    job: MemberJob
    checkpoint: MemberState | None = None
    checkpoint_seconds: float = 30.0

    @property
    def network(self) -> Network:
        return self.job.network

    def replies(self) -> Iterator[int | MemberState]:
        return self.job.member.fit(self)


@dataclasses.dataclass(frozen=True, eq=False)
class LogitsRequest:
    """Answered with the member's float32 logits for `inputs`, which are as in `Examples`."""

    member: Member
    network: Network
    mean: tuple[float, ...]
    views: Views
    weights: list[np.ndarray]
    inputs: np.ndarray

    @classmethod
    def of(cls, job: MemberJob, state: MemberState, inputs: np.ndarray) -> "LogitsRequest":
        return cls(job.member, job.network, job.mean, job.recipe.views, state.arrays, inputs)

    def replies(self) -> Iterator[np.ndarray]:
        yield self.member.logits(self)
