"""Deep ensembles for small data.

The names in `__all__` are the public interface. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_ensembles.api.comparing import compare
    from keras_ensembles.api.ensemble import Ensemble, load
    from keras_ensembles.api.estimator import DeepEnsembleClassifier, DeepEnsembleRegressor
    from keras_ensembles.api.pool import suggest
    from keras_ensembles.api.training import train
    from keras_ensembles.config.plan import Plan
    from keras_ensembles.decomposition.subnetworks import decompose
    from keras_ensembles.errors import InputError, TrainingError
    from keras_ensembles.members.networks.architectures import build_member
    from keras_ensembles.members.networks.flops import count_flops
    from keras_ensembles.prediction.averaging import average_members
    from keras_ensembles.report.page import write_report
    from keras_ensembles.web.labelling.command import label

__all__ = [
    "DeepEnsembleClassifier",
    "DeepEnsembleRegressor",
    "Ensemble",
    "InputError",
    "Plan",
    "TrainingError",
    "average_members",
    "build_member",
    "compare",
    "count_flops",
    "decompose",
    "label",
    "load",
    "suggest",
    "train",
    "write_report",
]

# Imported on first use, so that `--help` does not wait for TensorFlow.
_MODULES = {
    "DeepEnsembleClassifier": "api.estimator",
    "DeepEnsembleRegressor": "api.estimator",
    "Ensemble": "api.ensemble",
    "InputError": "errors",
    "Plan": "config.plan",
    "TrainingError": "errors",
    "average_members": "prediction.averaging",
    "build_member": "members.networks.architectures",
    "compare": "api.comparing",
    "count_flops": "members.networks.flops",
    "decompose": "decomposition.subnetworks",
    "label": "web.labelling.command",
    "suggest": "api.pool",
    "load": "api.ensemble",
    "train": "api.training",
    "write_report": "report.page",
}
_WITHOUT_TENSORFLOW = (
    "Ensemble",
    "InputError",
    "Plan",
    "TrainingError",
    "compare",
    "load",
    "write_report",
)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    if name not in _WITHOUT_TENSORFLOW:
        importlib.import_module(f"{__name__}.engine.libraries").import_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
