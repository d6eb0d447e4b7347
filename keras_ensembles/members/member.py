"""The base class of members, and the requests that ask a worker to train or run one."""

import abc
import dataclasses
import functools
import hashlib
import json
from collections.abc import Iterator

import keras
import numpy as np

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.config.recipe import Network, Recipe, Views
from keras_ensembles.data.examples import Examples


@dataclasses.dataclass(frozen=True)
class Member(abc.ABC):
    """An untrained member of an ensemble. Its `identity` is a part of its store key.

    Attributes:
        blocks: The feature blocks that it takes, side by side in this order.
        prior_examples: Its weight in the ensemble is fitted as if this many more examples had
            favoured it alone.
    """

    blocks: tuple[FeatureBlock, ...]
    prior_examples: int = dataclasses.field(default=0, kw_only=True, repr=False)

    @property
    def identity(self) -> str:
        return str(self)

    @abc.abstractmethod
    def fit(self, request: "TrainRequest") -> Iterator["np.ndarray | MemberState"]:
        """Yields now and then its history so far or a checkpoint, and last the final state."""

    @abc.abstractmethod
    def logits(self, request: "LogitsRequest") -> np.ndarray:
        """Returns the trained member's logits for the request's inputs."""

    @abc.abstractmethod
    def model(self, network: Network, arrays: list[np.ndarray]) -> keras.Model:
        """Returns the trained member as a functional model of logits."""


@dataclasses.dataclass(frozen=True, eq=False)
class MemberJob:
    """Everything that decides one member's weights.

    Attributes:
        member: The member to train.
        classes: The number of its outputs.
        examples: Its training examples, with only the blocks that it takes.
        recipe: Its hyperparameters.
        precision: The precision of its convolutions in training.
        seed: The run's seed, which decides the batches.
        index: Its number in the ensemble, which with the seed decides its initial weights.
    """

    member: Member
    classes: int
    examples: Examples
    recipe: Recipe
    precision: str
    seed: int
    index: int

    @property
    def mean(self) -> tuple[float, ...]:
        """The channel means to subtract, if the member takes one image and nothing else."""
        return self.member.blocks[0].mean if len(self.member.blocks) == 1 else ()

    @property
    def network(self) -> Network:
        shape = self.recipe.input_shape(self.examples.shape)
        return Network(str(self.member), shape, self.classes, self.recipe.dropout)

    def model(self, state: "MemberState") -> keras.Model:
        return self.member.model(self.network, state.arrays)

    @functools.cached_property
    def key(self) -> str:
        """The name under which the member store keeps the result."""
        identity = {
            "architecture": self.member.identity,
            "classes": self.classes,
            "examples": self.examples.fingerprint,
            "mean": self.mean,
            "recipe": _non_default_fields(self.recipe),
            "precision": self.precision,
            "seed": self.seed,
            "index": self.index,
        }
        # A fingerprint of the raw inputs does not say how they were encoded.
        if self.examples.content_hashes is not None:
            identity["blocks"] = [(block.inputs, block.identity) for block in self.member.blocks]
        return hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:20]


def _non_default_fields(value: object) -> object:
    """Leaves defaults out, so that a field that is added later keeps every stored key valid."""
    if not dataclasses.is_dataclass(value):
        return float(value) if isinstance(value, int | float) else value
    return {
        field.name: _non_default_fields(getattr(value, field.name))
        for field in dataclasses.fields(value)
        if getattr(value, field.name) != field.default
    }


@dataclasses.dataclass(frozen=True, eq=False)
class MemberState:
    """A member after a whole number of epochs.

    Attributes:
        arrays: Its weights. A checkpoint also holds the random states and the optimizer's.
        history: A row of training loss and accuracy for each epoch.
        seconds: The training time so far.
        finished: Whether this is the trained member, rather than a checkpoint.
    """

    arrays: list[np.ndarray]
    history: np.ndarray
    seconds: float
    finished: bool

    @property
    def diverged(self) -> bool:
        return not all(np.isfinite(array).all() for array in (self.history, *self.arrays))


@dataclasses.dataclass(frozen=True, eq=False)
class TrainRequest:
    """Asks a worker to train a member.

    Attributes:
        job: What to train.
        checkpoint: The state to resume from, if there is one.
        checkpoint_seconds: The time between two checkpoints.
        pause_at_epoch: If this is set, a network stops there and ends with a checkpoint.
    """

    job: MemberJob
    checkpoint: MemberState | None = None
    checkpoint_seconds: float = 30.0
    pause_at_epoch: int | None = None

    @property
    def network(self) -> Network:
        return self.job.network

    def replies(self) -> Iterator[np.ndarray | MemberState]:
        return self.job.member.fit(self)


@dataclasses.dataclass(frozen=True, eq=False)
class LogitsRequest:
    """Asks a worker for a trained member's float32 logits. `inputs` is as in `Examples`."""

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
