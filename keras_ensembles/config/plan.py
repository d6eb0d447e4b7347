"""The plan of a run: each decision about it, with the reason."""

import dataclasses
import textwrap
from collections.abc import Mapping
from typing import Any, Generic, NamedTuple, Self, TypedDict, TypeVar

from keras_ensembles.aliases import JsonObject, Keywords

Value = TypeVar("Value", covariant=True)

ASKED = "You asked for it."
NO_REASON = "An earlier release decided this, and stored no reason."
NO_TIME_COLUMN = "none"
# These decisions are also settings of the same name, which a resumed run fills from them.
_SETTINGS = ("recipe", "target", "folds", "time_column", "patches", "use_names")
_HEADING_WIDTH = 14


@dataclasses.dataclass(frozen=True)
class Decision(Generic[Value]):
    """One thing that was decided. Two decisions are equal if their values are.

    Attributes:
        value: What was decided, or None while that waits for cross-validation or for a trial.
        reason: A sentence that says why, or how it will be decided.
    """

    value: Value | None
    reason: str = dataclasses.field(compare=False)

    def __str__(self) -> str:
        value = self.value
        if isinstance(value, Mapping):
            return ", ".join(f"{name} at {size} px" for name, size in value.items())
        if isinstance(value, tuple):
            shown = ", ".join(value[:12]) or "none"
            return f"{shown} and {len(value) - 12:,} more" if len(value) > 12 else shown
        if isinstance(value, bool):
            return "yes" if value else "no"
        return "not decided yet" if value is None else str(value)


class TimeLimitChoice(TypedDict, total=False):
    """The settings that a trial chose for `--time_limit`."""

    members: int
    epochs: int
    model: tuple[str, ...]
    batch_size: int


class PlanRow(NamedTuple):
    heading: str
    value: str
    reason: str


def _decision(heading: str) -> Any:
    return dataclasses.field(default=None, metadata={"heading": heading})


@dataclasses.dataclass(frozen=True)
class Plan:
    """How a run reads its data, and what it trains. A decision that does not apply is None.

    Printing a plan gives the text of `train --dry_run`.

    Attributes:
        overview: What was read, as lines of text by their headings.
        target: The kind of target.
        order: The classes from the lowest to the highest, or none if they have no order.
        inputs: The names of the inputs in use.
        recipe: The name of the recipe.
        text_encoder: The sentence encoder.
        sound_encoder: The pre-trained encoder of sounds.
        backbones: The size at which each backbone sees the images, by its name.
        image_size: The size at which the images are read.
        patches: Whether there are patch members.
        resolution: The size at which patch members have the images read again, in words.
        use_names: Whether the probes use the class names.
        folds: The number of cross-validation folds.
        time_column: The column by which the folds go forward in time, or `none`.
        model: The architectures of the networks.
        members: The number of networks.
        epochs: The epochs of each network.
        probes: The names of the probes.
    """

    overview: Mapping[str, str] = dataclasses.field(default_factory=dict)
    target: Decision[str] | None = _decision("Target")
    order: Decision[tuple[str, ...]] | None = _decision("Order")
    inputs: Decision[tuple[str, ...]] | None = _decision("Inputs")
    recipe: Decision[str] | None = _decision("Recipe")
    text_encoder: Decision[str] | None = _decision("Text encoder")
    sound_encoder: Decision[str] | None = _decision("Sound encoder")
    backbones: Decision[Mapping[str, int]] | None = _decision("Backbones")
    image_size: Decision[int] | None = _decision("Image size")
    patches: Decision[bool] | None = _decision("Patches")
    resolution: Decision[str] | None = _decision("Resolution")
    use_names: Decision[bool] | None = _decision("Class names")
    folds: Decision[int] | None = _decision("Folds")
    time_column: Decision[str] | None = _decision("Time column")
    model: Decision[tuple[str, ...]] | None = _decision("Model")
    members: Decision[int] | None = _decision("Networks")
    epochs: Decision[int] | None = _decision("Epochs")
    probes: Decision[tuple[str, ...]] | None = _decision("Probes")

    @property
    def decisions(self) -> dict[str, Decision[object]]:
        """The decisions that apply to this run, by name."""
        return {name: x for name, x in vars(self).items() if isinstance(x, Decision)}

    @property
    def settings(self) -> Keywords:
        """The values of those decisions that are also settings."""
        return {name: x.value for name, x in self.decisions.items() if name in _SETTINGS}

    def with_decisions(self, **decisions: Any) -> Self:
        return dataclasses.replace(self, **decisions)

    def resuming(self, stored: Self) -> Self:
        """Takes from a stored plan what this one leaves open, and its reasons where both agree."""
        kept = {
            name: earlier
            for name, own in self.decisions.items()
            if (earlier := stored.decisions.get(name)) and own.value in (None, earlier.value)
        }
        return self.with_decisions(**kept)

    def rows(self) -> list[PlanRow]:
        """Returns each decision in words."""
        headings = {field.name: field.metadata.get("heading") for field in dataclasses.fields(self)}
        return [PlanRow(str(headings[k]), str(x), x.reason) for k, x in self.decisions.items()]

    def overview_text(self) -> str:
        return "\n".join(f"{key + ':':<{_HEADING_WIDTH}}{x}" for key, x in self.overview.items())

    def __str__(self) -> str:
        indent = " " * _HEADING_WIDTH
        lines = (
            f"{heading + ':':<{_HEADING_WIDTH}}{value}\n"
            + textwrap.fill(
                reason, 100, initial_indent=f"{indent}  ", subsequent_indent=f"{indent}  "
            )
            for heading, value, reason in self.rows()
        )
        return "\n".join([self.overview_text(), "", *lines])

    __repr__ = __str__

    def get_config(self) -> dict[str, dict[str, object]]:
        """Returns the decisions as JSON values."""
        return {name: dataclasses.asdict(x) for name, x in self.decisions.items()}

    @classmethod
    def from_config(cls, stored: JsonObject, overview: Mapping[str, str]) -> Self:
        def decision(value: object, reason: str) -> Decision[object]:
            return Decision(tuple(value) if isinstance(value, list) else value, reason)

        return cls(overview).with_decisions(**{name: decision(**x) for name, x in stored.items()})


def value_of(decision: Decision[Value] | None) -> Value | None:
    """Returns what was decided, or None if the decision is open or does not apply."""
    return decision.value if decision else None


def is_open(decision: Decision[object] | None) -> bool:
    """Returns whether the decision applies, and has yet to be made."""
    return decision is not None and decision.value is None
