"""How one member is trained. A recipe is a value; one loop runs them all.

A member's store key covers the fields that differ from their defaults. The `paper` recipe's stored
results cost many hours and are named by such keys, so a default here must not change.
"""

import dataclasses
import math
from typing import Any, NamedTuple

RECIPES = ("paper", "tuned", "pretrained")
DISTILLED = "distilled"  # Stands in a run's identity in place of a recipe.
TARGET_KINDS = ("class", "number", "tags")
LOSSES = ("cross_entropy", "cosine")
OPTIMIZERS = ("sgd", "adam", "muon")
RATE_SCHEDULES = ("step", "cosine")
# Grey and mixup end after this share of the steps, so that a member finishes on real images.
BLEND_UNTIL = 0.75
# Image shape and class count, so that costs can be stated without a download.
KNOWN_DATASETS = {
    "digits": ((8, 8, 1), 10),
    "cifar10": ((32, 32, 3), 10),
    "cifar100": ((32, 32, 3), 100),
    "svhn": ((32, 32, 3), 10),
    "stanford_dogs": ((256, 256, 3), 120),
}


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Random changes to each training image. Zero or False switches one off."""

    shift: float = 0.0  # Padding before the random crop, as a share of the side.
    flip: bool = False
    brightness: float = 0.0  # Largest offset, on pixels of 0 to 1.
    contrast: float = 0.0  # The factor is drawn from 1 ± this.
    saturation: float = 0.0  # Likewise.
    hue: float = 0.0  # Largest rotation, as a share of the colour circle.
    erase: float = 0.0  # Probability that a rectangle is replaced with noise.
    trivial: bool = False  # TrivialAugment: one of 14 operations, at a random strength.
    zoom: float = 0.0  # A random window is stretched to full size. It loses up to this of the area.
    recolor: bool = True  # Whether TrivialAugment may pick an operation that changes colours.
    grey: float = 0.0  # Probability that an image loses its colours.
    mixup: float = 0.0  # The largest share of another image that is blended in, with its label.
    turn: bool = False  # Quarter turns, or half turns of an image that is not square.

    def without_color(self) -> "Augmentation":
        off = dataclasses.replace(self, brightness=0.0, contrast=0.0, saturation=0.0, hue=0.0)
        return dataclasses.replace(off, recolor=not self.trivial, grey=0.0)


_STANDARD = Augmentation(shift=0.125, flip=True)
_LIGHTING = dataclasses.replace(_STANDARD, brightness=0.125, contrast=0.3)
_COLOR = dataclasses.replace(_LIGHTING, saturation=0.3, hue=0.05)
_BLENDED = Augmentation(flip=True, trivial=True, zoom=0.5, grey=0.3, mixup=0.5)
AUGMENTATIONS = {
    "none": Augmentation(),
    "shift": Augmentation(shift=0.125),
    "standard": _STANDARD,
    "lighting": _LIGHTING,
    "color": _COLOR,
    "aggressive": dataclasses.replace(_COLOR, erase=0.5),
    "trivial": dataclasses.replace(_STANDARD, trivial=True),
    "trivial_zoom": Augmentation(flip=True, trivial=True, zoom=0.5),
    "blended": _BLENDED,
    "any_side_up": dataclasses.replace(_BLENDED, turn=True),
    "light": Augmentation(flip=True, trivial=True, zoom=0.3, recolor=False),
}


@dataclasses.dataclass(frozen=True)
class Recipe:
    epochs: int
    augmentation: Augmentation = Augmentation()
    loss: str = "cross_entropy"
    batch_size: int = 32
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    momentum: float = 0.9  # Nesterov's for SGD, the first moment's decay for Adam.
    weight_decay: float = 1e-4  # This times a kernel is added to its gradient.
    rate_drop_at: float = 0.75  # The share of the steps after which the rate drops.
    rate_drop_factor: float = 0.1
    # The share of each side that the network sees: a random crop in training, else the centre.
    crop: float = 1.0
    rate_schedule: str = "step"  # Or "cosine": a short warm-up, then half a cosine down to zero.
    label_smoothing: float = 0.0
    class_weighting: bool = True  # Every class weighs the same in the loss, however rare.
    dropout: float = 0.0  # After each hidden layer of an MLP.
    mirrored_view: bool = False  # Predict from an image and its mirror, by their mean logits.
    more_views: str = ""  # Predict from two "zoomed" or "turned" views as well.
    # The share of each side that images are shrunk to for as long as they are blended. It needs
    # TrivialAugment, and a network that takes any size.
    early_size: float = 1.0

    @property
    def views(self) -> "Views":
        return Views(self.mirrored_view, self.more_views)

    def schedule(self, examples: int) -> "Schedule":
        """Turns epochs into steps. Batches are always full; each epoch drops another remainder."""
        batch_size = min(self.batch_size, examples)
        return Schedule(batch_size, examples // batch_size, self.epochs)

    def stage(self, epoch: int) -> tuple[int, float]:
        """The epoch at which the images next change their size, and that size until then."""
        growth = int(BLEND_UNTIL * self.epochs) if self.early_size < 1 else 0
        return (growth, self.early_size) if epoch < growth else (self.epochs, 1.0)

    def input_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.crop == 1:
            return shape
        height, width, channels = shape
        return round(height * self.crop), round(width * self.crop), channels


class Views(NamedTuple):
    """What a member predicts from, beside the image itself."""

    mirrored: bool = False
    more: str = ""


@dataclasses.dataclass(frozen=True)
class Schedule:
    batch_size: int
    steps_per_epoch: int
    epochs: int

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.epochs

    @property
    def examples_seen(self) -> int:
        return self.steps * self.batch_size


class Part(NamedTuple):
    """A stretch of an encoded vector, such as one backbone's features at one depth."""

    source: str
    depth: int
    start: int
    stop: int


@dataclasses.dataclass(frozen=True)
class ClassNames:
    """The classes' names, placed in one part of the encoded vector."""

    texts: tuple[str, ...]
    part: Part
    vectors: Any = dataclasses.field(compare=False)  # `[feature, class]`.


class Symmetries(NamedTuple):
    """The changes that seem to leave an image's class alone."""

    mirror: bool = True
    turn: bool = False


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """All that a recipe may know of the training data."""

    name: str
    classes: int
    examples: int
    shape: tuple[int, ...]  # Of one example: (height, width, channels), or (features,).
    folds: int = 0
    parts: tuple[Part, ...] = ()
    symmetries: Symmetries = Symmetries()
    target: str = "class"
    names: ClassNames | None = None

    @property
    def seen(self) -> int:
        """The examples that one network trains on."""
        return self.examples * (self.folds - 1) // self.folds if self.folds else self.examples

    def epochs_of(self, steps: float, batch_size: int) -> int:
        return math.ceil(steps / max(self.seen // batch_size, 1))

    @property
    def is_table(self) -> bool:
        return len(self.shape) == 1


@dataclasses.dataclass(frozen=True)
class Network:
    """All that it takes to build a member."""

    architecture: str  # A model name, or the Keras JSON of a user's own network.
    input_shape: tuple[int, ...]
    classes: int
    dropout: float = 0.0
