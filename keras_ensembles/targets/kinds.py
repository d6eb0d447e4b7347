"""The table of targets."""

from typing import Any

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.targets.classes import Classes
from keras_ensembles.targets.target import Target

TARGETS: dict[str, type[Target]] = {target.kind: target for target in (Classes,)}


def fit_target(dataset: Dataset, settings: Settings) -> Target:
    return Classes.fit(dataset, settings)


def restore_target(stored: dict[str, Any]) -> Target:
    fields: dict[str, Any] = stored | {"names": tuple(stored["names"])}
    return TARGETS[fields.pop("kind")](**fields)
