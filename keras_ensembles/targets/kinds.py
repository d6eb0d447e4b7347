"""Lists the kinds of target, and chooses the first one that matches the labels."""

from keras_ensembles.aliases import Keywords
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.dataset import Dataset
from keras_ensembles.errors import InputError
from keras_ensembles.targets.anomaly import Anomaly
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.multi_label import MultiLabel
from keras_ensembles.targets.regression import Regression
from keras_ensembles.targets.target import Target

TARGETS: dict[str, type[Target]] = {
    target.kind: target for target in (Anomaly, MultiLabel, Regression, Classification)
}


def fit_target(dataset: Dataset, settings: Settings) -> Target:
    """Fits the target that the settings ask for, or else the first that matches the labels."""
    requested = settings.target or ("tags" if settings.label_columns else None)
    if requested:
        target_type = TARGETS[requested]
    else:
        target_type = next(target for target in TARGETS.values() if target.matches(dataset))
    if settings.false_alarms and target_type is not Anomaly:
        raise InputError("--false_alarms is for --target=anomaly. Pass both, or neither.")
    if target_type is not Classification:
        for name in ("loss", "samples_per_class", "class_weighting"):
            if getattr(settings, name):
                raise InputError(
                    f"--{name} is for classes, and the target is {target_type.kind}. Leave it out."
                )
    return target_type.fit(dataset, settings)


def restore_target(stored: Keywords) -> Target:
    """Rebuilds an uncalibrated target from the result of its `get_config`."""
    fields: Keywords = stored | {"names": tuple(stored["names"])}
    return TARGETS[fields.pop("kind")](**fields)
