"""The content of `config.json`."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Self

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.backbones import MODEL_OBJECT
from keras_ensembles.config.plan import Plan, TimeLimitChoice, value_of
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import Schema
from keras_ensembles.encoders.preprocessor import EncoderConfig
from keras_ensembles.targets.kinds import restore_target
from keras_ensembles.targets.target import Target

_UNRECORDED_SETTINGS = ("model", "workers", "ray_address")


@dataclasses.dataclass(frozen=True, eq=False)
class RunConfig:
    """What is settled about a run before its members are trained.

    Attributes:
        dataset: The path or the name of its data, or None for data in memory.
        settings: What the user asked for.
        plan: What was decided.
        schema: The fitted inputs.
        target: The fitted, uncalibrated target.
        encoders: The fitted encoders.
        identity: The hyperparameters and the hashes of the data, which decide the members.
        members: A hash of the members' store keys.
        time_limit_choice: The settings that a time limit picked, if there was one.
    """

    dataset: str | None
    settings: Settings
    plan: Plan
    schema: Schema
    target: Target
    encoders: EncoderConfig
    identity: Mapping[str, object]
    members: str | None = None
    time_limit_choice: TimeLimitChoice | None = None

    @property
    def recipe(self) -> str:
        return str(value_of(self.plan.recipe))

    def to_json(self) -> dict[str, object]:
        settings = {k: x for k, x in vars(self.settings).items() if k not in _UNRECORDED_SETTINGS}
        backbones = [x if isinstance(x, str) else MODEL_OBJECT for x in self.settings.backbone]
        return {
            "class_names": self.target.names,
            "dataset": self.dataset,
            "settings": settings | {"backbone": backbones},
            "understood": self.plan.overview,
            "plan": self.plan.get_config(),
            "head": self.target.head.name,
            "schema": self.schema.get_config(),
            "target": self.target.get_config(),
            **self.encoders,
            "identity": self.identity,
            "members": self.members,
            "time_limit_choice": self.time_limit_choice,
        }

    @classmethod
    def from_json(cls, stored: JsonObject) -> Self:
        return cls(
            stored["dataset"],
            Settings.from_keywords(stored["settings"]),
            Plan.from_config(stored["plan"], stored["understood"]),
            Schema.from_config(stored["schema"]),
            restore_target(stored["target"]),
            {"encoder": stored["encoder"], "preprocessing": stored["preprocessing"]},
            stored["identity"],
            stored.get("members"),
            stored.get("time_limit_choice"),
        )

    @property
    def graph_source(self) -> str:
        """The parts of the config that the run's compiled functions depend on, as text."""
        return json.dumps([self.target.get_config(), self.encoders], sort_keys=True)
