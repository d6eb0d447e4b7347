"""Lists the inspector of each kind of target."""

from collections.abc import Callable

from keras_ensembles.targets.inspectors.anomaly import AnomalyInspector
from keras_ensembles.targets.inspectors.classification import ClassificationInspector
from keras_ensembles.targets.inspectors.inspector import TargetInspector
from keras_ensembles.targets.inspectors.multi_label import MultiLabelInspector
from keras_ensembles.targets.inspectors.regression import RegressionInspector
from keras_ensembles.targets.target import Target

INSPECTORS: dict[str, Callable[..., TargetInspector[Target]]] = {
    "anomaly": AnomalyInspector,
    "class": ClassificationInspector,
    "number": RegressionInspector,
    "tags": MultiLabelInspector,
}


def inspector(target: Target) -> TargetInspector[Target]:
    """Returns the tools that examine this target's predictions."""
    return INSPECTORS[target.kind](target)
