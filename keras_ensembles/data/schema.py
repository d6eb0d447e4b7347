"""How a run reads its inputs. Training fits it once, and later commands only apply it."""

import dataclasses
from collections.abc import Sequence
from typing import Any, NamedTuple

from keras_ensembles.config.settings import Settings

NUMBER, DATE, CATEGORY = "number", "date", "category"
# The settings that say how to read a file, and that overrule a schema.
READING_SETTINGS = ("decimal", "encoding", "sheet", "date_order", "pixel_range")
Shape = tuple[int, ...]  # Height, width, channels.


class Column(NamedTuple):
    name: str
    kind: str


@dataclasses.dataclass(frozen=True)
class Schema:
    """Images have a `shape`, and tables `columns`. A schema with neither is not fitted yet."""

    shape: Shape | None = None
    pixel_range: Sequence[float] | None = None  # Black and white, unless pixels have 8 bits.
    deep_white: int | None = None  # Without a range: white in files of whole numbers.
    columns: tuple[Column, ...] = ()
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    sheet: str | None = None  # Of the one file at hand, so it is not stored.

    def overruled(self, settings: Settings) -> "Schema":
        given = {name: getattr(settings, name) for name in READING_SETTINGS}
        return dataclasses.replace(self, **{k: v for k, v in given.items() if v is not None})

    def names(self, *kinds: str) -> tuple[str, ...]:
        """The columns of these kinds, or all."""
        return tuple(column.name for column in self.columns if column.kind in kinds or not kinds)

    def stored(self) -> dict[str, Any]:
        return vars(self) | {"columns": [c._asdict() for c in self.columns], "sheet": None}

    @classmethod
    def restore(cls, stored: dict[str, Any]) -> "Schema":
        pairs = {
            name: stored.get(name) and tuple(stored[name]) for name in ("shape", "pixel_range")
        }
        columns = tuple(Column(**column) for column in stored.get("columns", ()))
        fields: dict[str, Any] = stored | pairs | {"columns": columns}
        return cls(**fields)
