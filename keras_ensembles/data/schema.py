"""The schema: the named inputs of a run, and how to read each of them.

Training fits the schema once and stores it. Every later command only applies it, so that a row
is read in the same way whatever other rows come with it.
"""

import dataclasses
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.ranges import rounded_outward

# The names of the built-in input kinds. `data.inputs` has a file for each.
IMAGE, SOUND, SIGNAL = FILE_KINDS = "image", "sound", "signal"  # Their cells name files.
TEXT, NUMBER, DATE, CATEGORY = "text", "number", "date", "category"

# The settings that say how to read a file. They override the schema of a stored run.
READING_SETTINGS = ("decimal", "encoding", "sheet", "date_order", "pixel_range", "bands")
# The settings that say how to read and encode unlabelled inputs where there is no run yet.
POOL_SETTINGS = (
    *READING_SETTINGS,
    "ignore_columns",
    "number_columns",
    "category_columns",
    "text_columns",
    "group_column",
    "backbone",
    "text_encoder",
    "sound_encoder",
)

Shape = tuple[int, ...]  # An image's height, width and channels.

# A categorical column is closed if fewer new rows than this are expected to hold a new category.
_MAX_CLOSED_UNSEEN_RATE = 0.03


class CellError(ValueError):
    """A cell cannot be parsed. The message completes a sentence that starts with the cell."""


class Column(NamedTuple):
    """One named input, with what training learned about how to read it.

    Attributes:
        name: The column's name in the training table.
        kind: The name of its input kind.
        has_blanks: Whether any training row left it empty.
        span: The smallest and the largest training value. Dates are in days since 1970.
        unit: The unit that its numbers carry. None accepts a currency or a percent sign.
        decimal: The decimal mark, `point` or `comma`, if training settled it.
        sentinels: Numbers that stand for a missing value, such as -999.
        order: The part that comes first in a date: `day`, `month` or `year`.
        middle_year: A two-digit year is read as lying within 50 years of this one.
        in_utc: Whether times are converted to UTC. Otherwise they keep their local hour.
        typical: A few evenly spaced quantiles of the training values.
        values: The categories seen in training, or a signal's channels.
        unseen_rate: The share of new rows that are expected to hold a new category.
        date_format: How dates are written if a cell alone does not tell, such as `ms` since 1970.
        time_step: The time from one row of a signal to the next, if its files say.
    """

    name: str
    kind: str
    has_blanks: bool = True
    span: Sequence[float] | None = None
    unit: str | None = None
    decimal: str | None = None
    sentinels: Sequence[float] = ()
    order: str | None = None
    middle_year: int = 2000
    in_utc: bool = False
    typical: Sequence[object] = ()
    values: Sequence[str] = ()
    unseen_rate: float = 1.0
    date_format: str | None = None
    time_step: float | None = None

    @property
    def bounds(self) -> tuple[float, float]:
        """The limits outside which a number counts as far out of the training range."""
        if self.kind != NUMBER or not self.span or not self.typical or self.span[0] == self.span[1]:
            return -math.inf, math.inf
        low, high = self.span
        margin = 2 ** (round(4 * math.log2(0.65 * (high - low))) / 4)
        # Where the values keep clear of zero, a much smaller one is as unusual as a much larger.
        is_positive = low > 0.03 * high and low > 0
        floor = 2 ** (round(4 * math.log2(low / 1.6)) / 4) if is_positive else -math.inf
        low, high = rounded_outward(low, high)
        return max(low - margin, floor), high + margin

    @property
    def is_closed(self) -> bool:
        """Whether training is likely to have seen every category."""
        return self.unseen_rate < _MAX_CLOSED_UNSEEN_RATE


@dataclasses.dataclass(frozen=True)
class Schema:
    """The inputs of a run. A schema without columns has not been fitted yet.

    Attributes:
        shape: The shape that image inputs are resized to.
        pixel_range: The values of black and white in images that are not 8-bit.
        bands: The bands or pages to read from each image file, counted from 1.
        exact_range: Whether the user gave `pixel_range`. It then applies to every array too.
        deep_white: The value of white in integer image files, where there is no `pixel_range`.
        first_bands: Whether extra bands and pages are dropped, rather than refused.
        windowed: Whether a DICOM file's own window sets its black and white.
        columns: The named inputs.
        encoding: The text encoding of a table file.
        unlabelled: The labels that mean that an example has none.
        tag_separator: What separates the labels of one example, in a multi-label table.
        decimal: The decimal mark of the file at hand. It is not stored with a run.
        date_order: The date order of the file at hand. It is not stored with a run.
        sheet: The sheet of the workbook at hand. It is not stored with a run.
    """

    shape: Shape | None = None
    pixel_range: Sequence[float] | None = None
    bands: Sequence[int] | None = None
    exact_range: bool = False
    deep_white: int | None = None
    first_bands: bool = False
    windowed: bool = True
    columns: tuple[Column, ...] = ()
    encoding: str | None = None
    unlabelled: Sequence[str] | None = None
    tag_separator: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None

    def with_settings(self, settings: Settings) -> "Schema":
        """Returns a copy in which the user's reading settings take precedence."""
        overrides = {name: getattr(settings, name) for name in READING_SETTINGS}
        overrides["exact_range"] = bool(settings.pixel_range) or None
        overrides = {name: value for name, value in overrides.items() if value is not None}
        return dataclasses.replace(self, **overrides)

    def without_file_settings(self) -> "Schema":
        """Returns a copy without the settings that apply only to the file at hand."""
        return dataclasses.replace(self, decimal=None, date_order=None, sheet=None)

    def names(self, *kinds: str) -> tuple[str, ...]:
        """Returns the names of the inputs of the given kinds, or of all inputs."""
        return tuple(column.name for column in self.columns if column.kind in kinds or not kinds)

    @property
    def files(self) -> tuple[str, ...]:
        """The names of the inputs whose cells name files."""
        return self.names(*FILE_KINDS)

    @property
    def lone_file_kind(self) -> str | None:
        """The kind of file that is a whole example by itself, so that no table is needed."""
        return self.columns[0].kind if len(self.columns) == len(self.files) == 1 else None

    def column(self, name: str) -> Column:
        return next(column for column in self.columns if column.name == name)

    def select(self, names: Collection[str]) -> "Schema":
        """Returns a copy with only the named inputs."""
        columns = tuple(column for column in self.columns if column.name in names)
        return dataclasses.replace(self, columns=columns)

    def get_config(self) -> dict[str, object]:
        return vars(self) | {"columns": [column._asdict() for column in self.columns]}

    @classmethod
    def from_config(cls, config: JsonObject) -> "Schema":
        fields = dict(config)
        for name in ("shape", "pixel_range"):
            fields[name] = tuple(config[name]) if config.get(name) else None
        fields["columns"] = tuple(Column(**column) for column in config["columns"])
        return cls(**fields)
