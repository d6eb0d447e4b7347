"""Defines the user's settings. Each is a flag of `train` and a keyword of the Python `train`."""

import codecs
import dataclasses
import math
import numbers
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from keras_ensembles.aliases import Keywords
from keras_ensembles.config.backbones import BACKBONES, PIXEL_SCALES
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.recipe import (
    AUGMENTATIONS,
    LOSSES,
    OPTIMIZERS,
    RATE_SCHEDULES,
    RECIPES,
    TARGET_KINDS,
)
from keras_ensembles.errors import InputError, unknown_name

DEFAULT_LOG_SIZE = "500MB"

# A member builder takes the input shape and the number of classes, and returns a model of logits.
MemberBuilder = Callable[[tuple[int, ...], int], Any]
# A progress callback receives the fraction of the work that is done, and a short status text.
ProgressCallback = Callable[[float, str], None]


def no_progress(share: float, text: str) -> None:
    """A progress callback that shows nothing."""


def _setting(
    default: Any,
    kind: type,
    text: str,
    *,
    choices: Sequence[str] = (),
    within: tuple[float, float] = (-math.inf, math.inf),
) -> Any:
    """Declares a field of `Settings`, with its flag's type, help text and valid values."""
    metadata = {"kind": kind, "help": text, "choices": tuple(choices), "within": within}
    return dataclasses.field(default=default, metadata=metadata)


@dataclasses.dataclass(frozen=True)
class Settings:
    """The settings of a run. A value of None is chosen by the recipe or from the data.

    Construction raises `InputError` for invalid values.
    """

    # The data.
    samples_per_class: int | None = _setting(
        None, int, "Training examples to draw per class. Default: all; 10 for digits.",
        within=(1, 10**9),
    )  # fmt: skip
    data_dir: str | None = _setting(None, str, "Where downloaded data sets are kept.")
    image_size: int | None = _setting(
        None, int, "Resize images to this size. Default for files: their own, at most 64.",
        within=(4, 1024),
    )  # fmt: skip
    skip_unreadable: bool = _setting(False, bool, "Skip files that cannot be read.")
    input_kind: str | None = _setting(
        None, str, "What an array or a folder holds. A signal is [time, channel], and a sound is "
        "samples at 16 kHz. Default: inferred, where that is clear.",
        choices=("image", "sound", "signal"),
    )  # fmt: skip
    label_column: str | None = _setting(
        None, str, "A table's column of labels. Default: label, class, target or labels."
    )
    label_columns: Sequence[str] = _setting((), list, "A table's columns of 0 and 1, one per tag.")
    target: str | None = _setting(
        None,
        str,
        "Classification, regression, multi-label, or anomaly detection from good examples alone. "
        "Default: inferred.",
        choices=TARGET_KINDS,
    )
    false_alarms: float | None = _setting(
        None, float, "For anomaly: the share of good examples that may be flagged. Default: 0.05.",
        within=(1e-4, 0.5),
    )  # fmt: skip
    ignore_columns: Sequence[str] = _setting((), list, "Columns of a table to leave out.")
    number_columns: Sequence[str] = _setting((), list, "Columns to use as numbers, as they are.")
    category_columns: Sequence[str] = _setting((), list, "Columns to use as categories.")
    text_columns: Sequence[str] = _setting((), list, "Columns to use as free text.")
    unlabelled: Sequence[str] | None = _setting(
        None, list, "Labels that mean unknown. Default: NA, ? and the like, where they are rare."
    )
    decimal: str | None = _setting(
        None, str, "A table's decimal mark, if it is ambiguous.", choices=("point", "comma")
    )
    encoding: str | None = _setting(
        None, str, "A table's text encoding, such as cp1251. Default: Unicode."
    )
    sheet: str | None = _setting(
        None,
        str,
        "A workbook's sheet, by name or number from 1. Default: the first with the columns.",
    )
    date_order: str | None = _setting(
        None,
        str,
        "What comes first in 01/02/2024, if it is ambiguous.",
        choices=("day", "month", "year"),
    )
    pixel_range: Sequence[float] | None = _setting(
        None, list, "Black and white in images that are not 8-bit, as in 0,4095. Default: fitted."
    )
    bands: Sequence[int] | None = _setting(
        None, list, "Up to three of an image file's bands and pages, from 1, as in 4,1,2."
    )
    group_column: str | None = _setting(
        None, str, "Rows with one value in this column, such as a patient ID, share a fold."
    )
    group_pattern: str | None = _setting(
        None, str, "Files whose paths have the same match of this regular expression share a fold."
    )
    time_column: str | None = _setting(
        None, str, "Validate forward in time by this column of dates or numbers, or none. Default: "
        "a date column, if the data drift.",
    )  # fmt: skip
    folds: int | None = _setting(
        None, int, "Cross-validation folds, or 0. Default: 5, but 0 for paper on a test split.",
        within=(0, 100),
    )  # fmt: skip

    # The ensemble.
    recipe: str | None = _setting(
        None,
        str,
        "Sets the defaults of the other settings. Default: the run's own; else pretrained for "
        "images, or tuned.",
        choices=RECIPES,
    )
    preset: str | None = _setting(
        None, str, "For images: the most accurate backbones, or small ones. Default: best.",
        choices=("best", "fast"),
    )  # fmt: skip
    backbone: Sequence[Any] = _setting(
        (), list, "For pretrained: hub repositories, folders of weights, .keras files, or from "
        f"{', '.join(BACKBONES)}.",
    )  # fmt: skip
    backbone_preprocessing: str | None = _setting(
        None, str, "The pixels that a Keras backbone takes. Default: detected, or else asked for.",
        choices=tuple(PIXEL_SCALES),
    )  # fmt: skip
    fine_tune: bool | None = _setting(
        None, bool, "For pretrained: also train copies of the first backbone. Default: no."
    )
    use_names: bool | None = _setting(
        None, bool, "For images: let SigLIP 2 read the class names. Default: if they are words."
    )
    patches: bool | None = _setting(
        None, bool, "For images: add members that look for small defects. Default: if the images "
        "are alike, and it helps.",
    )  # fmt: skip
    max_size: str | None = _setting(
        None, str, "For images: keep the backbones whose quantized export fits, as in 30MB."
    )
    model: str | MemberBuilder | Sequence[str | MemberBuilder] | None = _setting(
        None, list, "Models as family-depth-width, such as resnet-8-16. Members take them in turn."
    )
    members: int | None = _setting(
        None, int, "The number of networks in the ensemble.", within=(1, 1000)
    )
    text_encoder: str | None = _setting(
        None, str, "A sentence encoder's name or folder, or none. Default: all-MiniLM-L6-v2."
    )
    sound_encoder: str | None = _setting(
        None, str, "A Whisper model's repository or folder, or none. Default: openai/whisper-tiny."
    )
    networks: bool = _setting(
        True, bool, "For tuned: train networks beside the kernel ridge members."
    )
    time_limit: str | None = _setting(
        None, str, "Choose members and epochs to finish in about this long: 90s, 5m, 1.5h."
    )
    seed: int = _setting(
        0, int, "The seed of the subset, the batches and the weights.", within=(0, 2**31 - 1)
    )

    # Overrides of the recipe.
    loss: str | None = _setting(
        None, str, "The loss, which also selects the head: softmax or L2.", choices=LOSSES
    )
    augmentation: str | None = _setting(
        None, str, "The data augmentation for images.", choices=tuple(AUGMENTATIONS)
    )
    flip: bool = _setting(True, bool, "Let the augmentation mirror images.")
    color: bool = _setting(True, bool, "Let the augmentation change colour and brightness.")
    epochs: int | None = _setting(None, int, "Passes over the data.", within=(1, 10**6))
    batch_size: int | None = _setting(None, int, "Examples per step.", within=(2, 10**6))
    optimizer: str | None = _setting(None, str, "SGD has Nesterov momentum.", choices=OPTIMIZERS)
    learning_rate: float | None = _setting(
        None, float, "The peak learning rate.", within=(1e-12, 1e30)
    )
    rate_schedule: str | None = _setting(
        None, str, "The learning rate schedule.", choices=RATE_SCHEDULES
    )
    rate_drop_at: float | None = _setting(
        None, float, "The fraction of the steps before a step schedule's drop.", within=(0, 1)
    )
    rate_drop_factor: float | None = _setting(
        None, float, "The factor on the learning rate at that drop.", within=(0, 1)
    )
    momentum: float | None = _setting(
        None, float, "The momentum. For Adam, it is beta 1.", within=(0, 0.9999)
    )
    weight_decay: float | None = _setting(None, float, "L2 decay of kernels.", within=(0, 1))
    label_smoothing: float | None = _setting(
        None, float, "Label smoothing for the cross-entropy loss.", within=(0, 0.9)
    )
    class_weighting: bool | None = _setting(
        None, bool, "Give rare classes the weight of common ones. Default: for images only."
    )
    dropout: float | None = _setting(None, float, "The dropout rate in an mlp.", within=(0, 0.9))

    # The machine.
    precision: str = _setting(
        "auto", str, "The precision of convolutions in training. auto: bfloat16 if the CPU has it.",
        choices=("auto", "float32", "bfloat16"),
    )  # fmt: skip
    workers: int | None = _setting(
        None, int, "Single-threaded worker processes; 0 trains in this one. Default: automatic.",
        within=(0, 1024),
    )  # fmt: skip
    ray_address: str | None = _setting(None, str, "Train on the Ray cluster at host:port.")

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is not None:
                object.__setattr__(self, field.name, _validate(field, value))
        if self.label_columns and (self.label_column or self.target not in (None, "tags")):
            raise InputError("--label_columns is for tags. Leave out --label_column and --target.")
        if self.max_bytes == 0:
            raise InputError(f"--max_size is written as 30MB. Received: {self.max_size!r}.")
        if self.folds == 1:
            raise InputError("--folds is 0, for no cross-validation, or at least 2. Received: 1.")
        if self.seconds is not None and self.epochs is not None:
            raise InputError("--time_limit chooses the epochs. Pass it or --epochs, not both.")
        if self.pixel_range is not None:
            object.__setattr__(self, "pixel_range", _parse_pixel_range(self.pixel_range))
        if self.text_columns and self.recipe == "paper":
            raise InputError("--recipe=paper reads no text. Leave out it or --text_columns.")
        if self.bands is not None:
            object.__setattr__(self, "bands", _parse_bands(self.bands))
        for name, check in (("encoding", codecs.lookup), ("group_pattern", re.compile)):
            try:
                if getattr(self, name):
                    check(getattr(self, name))
            except (LookupError, re.error) as error:
                raise InputError(f"--{name} cannot be used: {error}. Correct it.") from None
        models = tuple(m if callable(m) else str(ModelName.parse(str(m))) for m in self.models)
        object.__setattr__(self, "model", models or None)

    @classmethod
    def from_keywords(cls, keywords: Keywords) -> "Settings":
        """Builds the settings, and suggests the closest name for an unknown keyword."""
        for name in keywords.keys() - FLAGS.keys():
            raise unknown_name("setting", name, FLAGS)
        return cls(**keywords)

    @property
    def models(self) -> tuple[str | MemberBuilder, ...]:
        """The models as a tuple, which is empty if none was given."""
        return self.model if isinstance(self.model, tuple) else ()

    @property
    def seconds(self) -> float | None:
        """The time limit in seconds, or None if there is none."""
        if self.time_limit is None:
            return None
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *(s|sec|m|min|h)", self.time_limit.strip().lower())
        if match is None or float(match[1]) == 0:
            raise InputError(
                f"--time_limit needs a unit, as in 90s, 5m or 1.5h. Received: {self.time_limit!r}."
            )
        return float(match[1]) * {"s": 1, "m": 60, "h": 3600}[match[2][0]]

    @property
    def max_bytes(self) -> float | None:
        """The limit on the export's size in bytes, or None if there is none. A typo gives 0."""
        return None if self.max_size is None else size_in_bytes(self.max_size)


FLAGS = {field.name: field for field in dataclasses.fields(Settings)}


def size_in_bytes(text: str) -> float:
    """Parses a size such as 30MB. A typo gives 0."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *([kmg])(i?)b?", text.strip().lower())
    if match is None:
        return 0
    return float(float(match[1]) * (1024 if match[3] else 1000) ** ("kmg".index(match[2]) + 1))


def _parse_pixel_range(values: Sequence[Any]) -> tuple[float, float]:
    try:
        low, high = map(float, ",".join(map(str, values)).split(","))
    except ValueError:
        low = high = math.nan
    if not -math.inf < low < high < math.inf:
        raise InputError(f"--pixel_range is two rising numbers, as in 0,4095. Received: {values}.")
    return low, high


def _parse_bands(values: Sequence[Any]) -> tuple[int, ...]:
    if not re.fullmatch(r"[1-9]\d{0,4}(,[1-9]\d{0,4}){0,2}", text := ",".join(map(str, values))):
        raise InputError(f"--bands is one to three numbers from 1, as in 4,1,2. Received: {text}.")
    return tuple(map(int, text.split(",")))


def _validate(field: "dataclasses.Field[Any]", value: Any) -> Any:
    """Validates a value against its field, and returns it in its canonical type."""
    kind = field.metadata["kind"]
    choices = field.metadata["choices"]
    if kind is list:
        is_single = isinstance(value, str | os.PathLike | numbers.Number) or callable(value)
        items = (value,) if is_single else value
        return tuple(os.fspath(item) if isinstance(item, os.PathLike) else item for item in items)
    if choices:
        if str(value).lower() not in choices:
            raise unknown_name(field.name, str(value), choices)
        return value.lower()
    if kind in (int, float):
        low, high = field.metadata["within"]
        number_type = numbers.Integral if kind is int else numbers.Real
        if not isinstance(value, number_type) or not low <= float(value) <= high:
            expected = "a whole number" if kind is int else "a number"
            raise InputError(
                f"--{field.name} is {expected} from {low} to {high}. Received: {value!r}."
            )
    return kind(value)
