"""How one member is trained. A training recipe is a plain value, and one loop runs them all.

A member's store key covers the fields that differ from their defaults. The `paper` recipe's stored
results cost many hours and are named by such keys, so a default here must never change.
"""

import dataclasses
import math
from typing import NamedTuple

from keras_ensembles.config.blocks import FeatureBlock

RECIPES = ("paper", "tuned", "pretrained")
DISTILLED = "distilled"  # A distilled run's identity has this in place of a recipe's name.
TARGET_KINDS = ("class", "number", "tags", "anomaly")
LOSSES = ("cross_entropy", "cosine")
OPTIMIZERS = ("sgd", "adam", "muon")
RATE_SCHEDULES = ("step", "cosine")
# Random greyscale and mixup stop after this share of the steps, so training ends on real images.
BLEND_UNTIL = 0.75

# The image shape and the number of classes, so that costs can be stated without a download.
KNOWN_DATASETS = {
    "digits": ((8, 8, 1), 10),
    "cifar10": ((32, 32, 3), 10),
    "cifar100": ((32, 32, 3), 100),
    "svhn": ((32, 32, 3), 10),
    "stanford_dogs": ((256, 256, 3), 120),
}


@dataclasses.dataclass(frozen=True)
class Augmentation:
    """Random changes to each training image. Zero or False switches one off.

    Attributes:
        shift: The padding before a random crop, as a share of the image size.
        flip: Whether to flip horizontally at random.
        brightness: The largest offset, for pixels from 0 to 1.
        contrast: The contrast factor is drawn from 1 ± this.
        saturation: The saturation factor is drawn from 1 ± this.
        hue: The largest rotation of the hue, as a share of the colour circle.
        erase: The probability of random erasing, which replaces a rectangle with noise.
        trivial: Whether to apply TrivialAugment: one of 14 operations, at a random strength.
        zoom: The largest share of the area that a random resized crop may lose.
        recolor: Whether TrivialAugment may pick an operation that changes colours.
        grey: The probability that an image is converted to greyscale.
        mixup: The largest share of another image and its label that is mixed in.
        turn: Whether to rotate by multiples of 90°, or of 180° if the image is not square.
    """

    shift: float = 0.0
    flip: bool = False
    brightness: float = 0.0
    contrast: float = 0.0
    saturation: float = 0.0
    hue: float = 0.0
    erase: float = 0.0
    trivial: bool = False
    zoom: float = 0.0
    recolor: bool = True
    grey: float = 0.0
    mixup: float = 0.0
    turn: bool = False

    def without_color(self) -> "Augmentation":
        """Returns a copy that leaves colours and brightness unchanged."""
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
    """The hyperparameters with which one member is trained.

    Attributes:
        epochs: The number of passes over the data.
        augmentation: The random changes to each training image.
        loss: The name of the loss, which also decides the head.
        batch_size: The number of examples in a step. Batches are always full.
        optimizer: One of `OPTIMIZERS`.
        learning_rate: The peak learning rate.
        momentum: Nesterov momentum for SGD, or beta 1 for Adam.
        weight_decay: This times a kernel is added to that kernel's gradient.
        rate_drop_at: The share of the steps after which a step schedule drops.
        rate_drop_factor: The factor by which it drops.
        crop: The share of the height and width that the network sees. The crop is random in
            training, and central in prediction.
        rate_schedule: `step`, or `cosine` for a short warm-up and then cosine decay to zero.
        label_smoothing: The share of each label that is spread over all classes.
        class_weighting: Whether every class has the same total weight in the loss.
        dropout: The drop rate after each hidden layer of an MLP.
        mirrored_view: Whether test-time augmentation adds the flipped image.
        more_views: `zoomed` or `turned`, if test-time augmentation adds two such views.
        early_size: The share of their size that images have until `BLEND_UNTIL` (progressive
            resizing). It needs TrivialAugment, and a network that accepts any size.
        max_steps_per_epoch: If this is set, an epoch is a random sample of at most this many
            batches.
        relative_steps: Whether each filter's learning rate is scaled by the size of its initial
            weights. Fine-tuning needs this, since folded batch norms make those sizes differ.
    """

    epochs: int
    augmentation: Augmentation = Augmentation()
    loss: str = "cross_entropy"
    batch_size: int = 32
    optimizer: str = "sgd"
    learning_rate: float = 0.1
    momentum: float = 0.9
    weight_decay: float = 1e-4
    rate_drop_at: float = 0.75
    rate_drop_factor: float = 0.1
    crop: float = 1.0
    rate_schedule: str = "step"
    label_smoothing: float = 0.0
    class_weighting: bool = True
    dropout: float = 0.0
    mirrored_view: bool = False
    more_views: str = ""
    early_size: float = 1.0
    max_steps_per_epoch: int | None = None
    relative_steps: bool = False

    @property
    def views(self) -> "Views":
        return Views(self.mirrored_view, self.more_views)

    def schedule(self, examples: int) -> "Schedule":
        """Converts epochs to steps. Each epoch drops a different remainder of the examples."""
        batch_size = min(self.batch_size, examples)
        steps_per_epoch = min(examples // batch_size, self.max_steps_per_epoch or examples)
        return Schedule(batch_size, steps_per_epoch, self.epochs)

    def stage(self, epoch: int) -> tuple[int, float]:
        """Returns the epoch at which the image size next changes, and the size until then."""
        full_size_from = int(BLEND_UNTIL * self.epochs) if self.early_size < 1 else 0
        return (full_size_from, self.early_size) if epoch < full_size_from else (self.epochs, 1.0)

    def input_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        """Returns the shape that the network takes, for examples of the given shape."""
        if self.crop == 1:
            return shape
        height, width, channels = shape
        return round(height * self.crop), round(width * self.crop), channels


class Views(NamedTuple):
    """The test-time augmentation: the views whose logits are averaged with the image's own."""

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


class Symmetries(NamedTuple):
    """Whether flips, and rotations by 90°, seem to leave an image's class unchanged."""

    mirror: bool = True
    turn: bool = False


@dataclasses.dataclass(frozen=True)
class DataSummary:
    """All that a recipe may know of the training data.

    Attributes:
        name: The data set's name.
        classes: The number of outputs of a member.
        examples: The number of training examples.
        shape: The shape of what a network takes: `(height, width, channels)` or `(features,)`.
        folds: The number of cross-validation folds, or 0.
        blocks: The feature blocks that members can choose from.
        symmetries: The transformations that are safe for augmentation.
        target: The kind of target, from `TARGET_KINDS`.
        is_imbalanced: Whether one of two classes is rare, or many amounts are zero.
        ranks: The place of each class, if they are ordered.
    """

    name: str
    classes: int
    examples: int
    shape: tuple[int, ...]
    folds: int = 0
    blocks: tuple[FeatureBlock, ...] = ()
    symmetries: Symmetries = Symmetries()
    target: str = "class"
    is_imbalanced: bool = False
    ranks: tuple[int, ...] = ()

    @property
    def examples_per_network(self) -> int:
        """The number of examples that one network trains on, without its held-out fold."""
        return self.examples * (self.folds - 1) // self.folds if self.folds else self.examples

    def epochs_for(self, steps: float, batch_size: int) -> int:
        """Returns the number of epochs in which a network takes at least this many steps."""
        return math.ceil(steps / max(self.examples_per_network // batch_size, 1))

    def blocks_from(self, *sources: str) -> tuple[FeatureBlock, ...]:
        return tuple(block for block in self.blocks if block.source in sources)


@dataclasses.dataclass(frozen=True)
class Network:
    """All that is needed to build a member's Keras model."""

    architecture: str  # This is a model name, or the Keras JSON of any other network.
    input_shape: tuple[int, ...]
    classes: int
    dropout: float = 0.0
