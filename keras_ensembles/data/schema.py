"""How a run reads its inputs. Training fits it once, and later commands only apply it."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras_ensembles.config.settings import Settings

NUMBER, DATE, CATEGORY, TEXT = "number", "date", "category", "text"
# The settings that say how to read a file, and that overrule a schema.
READING_SETTINGS = ("decimal", "encoding", "sheet", "date_order", "pixel_range", "bands")
# And those that say how to encode inputs where there is no run.
POOL_SETTINGS = (
    *READING_SETTINGS,
    "ignore_columns",
    "number_columns",
    "category_columns",
    "text_columns",
    "group_column",
    "backbone",
    "text_encoder",
)
Shape = tuple[int, ...]  # Height, width, channels.


class CellError(ValueError):
    """Says what is wrong with a cell, in words that follow it."""


class Column(NamedTuple):
    """What training settled of a column."""

    name: str
    kind: str
    has_blanks: bool = True
    span: Sequence[float] | None = None  # The least and the greatest number, or day since 1970.
    unit: str | None = None  # That its numbers carry. None takes a currency or a percent sign.
    decimal: str | None = None
    sentinels: Sequence[float] = ()  # Numbers that stand for a blank, such as -999.
    order: str | None = None  # What comes first in a date.
    middle_year: int = 2000  # A year of two digits lies within 50 of it.
    in_utc: bool = False  # Otherwise a time keeps its local hour.
    typical: Sequence[Any] = ()  # A few of its values, evenly through the rows.
    values: Sequence[str] = ()  # Its categories.
    unseen_rate: float = 1.0  # The share of new rows that may be expected to have another.

    @property
    def bounds(self) -> tuple[float, float]:
        """A number outside these is far out of range."""
        if self.kind != NUMBER or not self.span or not self.typical or self.span[0] == self.span[1]:
            return -math.inf, math.inf
        low, high = self.span
        reach = 0.75 * (high - low)
        # Among amounts that keep clear of zero, a much smaller one is as odd as a much larger.
        return max(low - reach, low / 1.6 if low > 0.03 * high else -math.inf), high + reach

    @property
    def is_closed(self) -> bool:
        """Whether a new category would be a surprise."""
        return self.unseen_rate < 0.03


@dataclasses.dataclass(frozen=True)
class Schema:
    """Images have a `shape`, and tables `columns`. A schema with neither is not fitted yet."""

    shape: Shape | None = None
    pixel_range: Sequence[float] | None = None  # Black and white, unless pixels have 8 bits.
    bands: Sequence[int] | None = None  # Of each file's bands and pages, from 1.
    exact_range: bool = False  # It was given, so it holds for arrays of any scale too.
    deep_white: int | None = None  # Without a range: white in files of whole numbers.
    first_bands: bool = False  # Without `bands`: drop further bands and pages, rather than stop.
    windowed: bool = True  # Whether a DICOM file's own window sets its black and white.
    columns: tuple[Column, ...] = ()
    encoding: str | None = None
    unlabelled: Sequence[str] | None = None  # Labels that say that there is none.
    tag_separator: str | None = None  # Between the tags of one example.
    # These are flags for the file at hand. What they settle in training is kept by the columns.
    decimal: str | None = None
    date_order: str | None = None
    sheet: str | None = None

    def overruled(self, settings: Settings) -> "Schema":
        given = {name: getattr(settings, name) for name in READING_SETTINGS}
        given["exact_range"] = bool(settings.pixel_range) or None
        return dataclasses.replace(self, **{k: v for k, v in given.items() if v is not None})

    def without_flags(self) -> "Schema":
        return dataclasses.replace(self, decimal=None, date_order=None, sheet=None)

    def names(self, *kinds: str) -> tuple[str, ...]:
        """The columns of these kinds, or all."""
        return tuple(column.name for column in self.columns if column.kind in kinds or not kinds)

    def get_config(self) -> dict[str, Any]:
        return vars(self) | {"columns": [column._asdict() for column in self.columns]}

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Schema":
        pairs = {
            name: stored.get(name) and tuple(stored[name]) for name in ("shape", "pixel_range")
        }
        columns = tuple(Column(**column) for column in stored.get("columns", ()))
        fields: dict[str, Any] = stored | pairs | {"columns": columns}
        return cls(**fields)
