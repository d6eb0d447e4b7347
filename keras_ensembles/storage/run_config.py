"""The content of `config.json`."""

import dataclasses
import hashlib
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
from keras_ensembles.targets.rules import RuleOptions, Rules
from keras_ensembles.targets.target import Target

_UNRECORDED_SETTINGS = ("model", "workers", "ray_address")


def version_of(content: object) -> str:
    """Returns an ID for JSON values."""
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:12]


@dataclasses.dataclass(frozen=True, eq=False)
class RunConfig:
    """What is settled about a run before its members are trained.

    Attributes:
        dataset: The path or the name of its data, a list of those, or None for data in memory.
        settings: What the user asked for.
        plan: What was decided.
        schema: The fitted inputs.
        target: The fitted, uncalibrated target.
        encoders: The fitted encoders.
        identity: The hyperparameters and the hashes of the data, which decide the members.
        members: A hash of the members' store keys.
        time_limit_choice: The settings that a time limit picked, if there was one.
        rules: The decision rules that every command applies, unless it is given others.
        parent: The version of the run that this one was updated or distilled from.
        stored_version: The version that was read from the run's folder.
    """

    dataset: str | list[str] | None
    settings: Settings
    plan: Plan
    schema: Schema
    target: Target
    encoders: EncoderConfig
    identity: Mapping[str, object]
    members: str | None = None
    time_limit_choice: TimeLimitChoice | None = None
    rules: RuleOptions = RuleOptions()
    parent: str | None = None
    stored_version: str | None = None

    @property
    def version(self) -> str:
        """The run's ID. It changes with the data, the members, the rules and the parent."""
        target = self.target.get_config()
        return self.stored_version or version_of(
            [self.identity, self.members, target, self.rules, self.parent]
        )

    @property
    def lineage(self) -> dict[str, str]:
        """The version and the parent, as exports carry them. No parent is an empty string."""
        return {"version": self.version, "parent": self.parent or ""}

    def fit_rules(self, target: Target, options: RuleOptions) -> Rules:
        """Sets the thresholds of these rules, for the run's calibrated target."""
        # A distilled run records no class weights, and inherits those of its teacher.
        return Rules.fit(target, options, bool(self.identity.get("class_weighting", True)))

    @property
    def recipe(self) -> str:
        return str(value_of(self.plan.recipe))

    def to_json(self) -> dict[str, object]:
        settings = {k: x for k, x in vars(self.settings).items() if k not in _UNRECORDED_SETTINGS}
        backbones = [x if isinstance(x, str) else MODEL_OBJECT for x in self.settings.backbone]
        return {
            "version": self.version,
            "parent": self.parent,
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
            "rules": self.rules._asdict(),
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
            RuleOptions(**stored.get("rules", {})),
            stored.get("parent"),
            stored.get("version"),
        )

    @property
    def graph_source(self) -> str:
        """The parts of the config that the run's compiled functions depend on, as text."""
        return json.dumps([self.target.get_config(), self.encoders], sort_keys=True)
