"""Parses and validates model names such as `resnet-8-16`, which are family-depth-width."""

import dataclasses
import re

from keras_ensembles.errors import InputError, unknown_name

FAMILIES = ("resnet", "vgg", "densenet-bc", "compact", "edges", "mlp")
# These families have the same stages, after two different stems.
COMPACT_FAMILIES = ("compact", "edges")

# These are the convolutions per block, by depth. The depth counts them and the one dense layer.
VGG_BLOCKS = {
    5: (1, 1, 1, 1),
    9: (1, 1, 2, 2, 2),
    11: (2, 2, 2, 2, 2),
    14: (2, 2, 3, 3, 3),
    17: (2, 2, 4, 4, 4),
}
# These are the layers per block of the DenseNets that have the ImageNet stem, by depth. None of
# these depths has the form 6n + 4 of the CIFAR DenseNets, so the depth tells the two apart.
IMAGENET_DENSENET_BLOCKS = {
    62: (3, 6, 12, 8),
    121: (6, 12, 24, 16),
    169: (6, 12, 32, 32),
    201: (6, 12, 48, 32),
}
MAX_DEPTH = 1202
MAX_WIDTH = 1024


@dataclasses.dataclass(frozen=True)
class ModelName:
    """The name of a network that can be built. Any other name raises `InputError`."""

    family: str
    depth: int
    width: int

    def __post_init__(self) -> None:
        if self.family not in FAMILIES:
            raise unknown_name("model family", self.family, FAMILIES)
        if not 1 <= self.width <= MAX_WIDTH:
            raise InputError(f"A model's width is 1 to {MAX_WIDTH}. Received: {self}.")
        depths = valid_depths(self.family)
        if self.depth not in depths:
            nearest = sorted(sorted(depths, key=lambda depth: abs(depth - self.depth))[:2])
            raise InputError(
                f"There is no {self.family} of depth {self.depth}. "
                f"The nearest valid depths are {nearest[0]} and {nearest[1]}."
            )

    def __str__(self) -> str:
        return f"{self.family}-{self.depth}-{self.width}"

    def check_fits(self, input_shape: tuple[int, ...]) -> None:
        """Raises `InputError` if the network needs images and the inputs are rows of a table."""
        if len(input_shape) == 1 and self.family != "mlp":
            raise InputError(f"{self} is for images. For a table, use a model such as mlp-10-100.")

    @classmethod
    def parse(cls, text: str) -> "ModelName":
        match = re.fullmatch(r"(.+)-(\d{1,9})-(\d{1,9})", text.strip().lower())
        if match is None:
            raise InputError(
                "A model is named family-depth-width, such as resnet-8-16, vgg-5-32 or "
                f"densenet-bc-16-12. Received: {text!r}."
            )
        return cls(match[1], int(match[2]), int(match[3]))


def valid_depths(family: str) -> list[int]:
    if family == "resnet":
        return list(range(8, MAX_DEPTH + 1, 6))
    if family == "vgg":
        return list(VGG_BLOCKS)
    if family in COMPACT_FAMILIES:
        return [7, 10, 13]
    if family == "mlp":
        return list(range(1, 101))
    return [*range(10, MAX_DEPTH + 1, 6), *IMAGENET_DENSENET_BLOCKS]


def compact_stride(input_shape: tuple[int, ...]) -> int:
    """Returns the stride of the compact stem, so that its stages cost about as much as at 32 px."""
    return max(round(min(input_shape[:2]) / 32), 1)
