"""The table of targets. The first that suits the labels is taken."""

from typing import Any

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.examples import Dataset
from keras_ensembles.errors import InputError
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.multi_label import MultiLabel
from keras_ensembles.targets.regression import Regression
from keras_ensembles.targets.target import Target

TARGETS: dict[str, type[Target]] = {
    target.kind: target for target in (MultiLabel, Regression, Classification)
}


def fit_target(dataset: Dataset, settings: Settings) -> Target:
    asked = settings.target or ("tags" if settings.label_columns else None)
    kind = TARGETS[asked] if asked else next(x for x in TARGETS.values() if x.matches(dataset))
    for name in (
        ("loss", "samples_per_class", "class_weighting") if kind is not Classification else ()
    ):
        if getattr(settings, name):
            raise InputError(
                f"--{name} is for classes, and the target is {kind.kind}. Leave it out."
            )
    return kind.fit(dataset, settings)


def restore_target(stored: dict[str, Any]) -> Target:
    fields: dict[str, Any] = stored | {"names": tuple(stored["names"])}
    return TARGETS[fields.pop("kind")](**fields)
