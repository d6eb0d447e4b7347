"""Deep ensembles for small data.

The names in `__all__` are the public interface. Every submodule is private.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from keras_ensembles.ensemble.averaging import average_members
    from keras_ensembles.errors import InputError, TrainingError
    from keras_ensembles.inspection.report.page import write_report
    from keras_ensembles.inspection.subnetworks import decompose
    from keras_ensembles.members.networks.architectures import build_member
    from keras_ensembles.members.networks.flops import count_flops
    from keras_ensembles.runs.comparing import compare
    from keras_ensembles.runs.ensemble import Ensemble, load
    from keras_ensembles.runs.estimator import DeepEnsembleClassifier, DeepEnsembleRegressor
    from keras_ensembles.runs.labelling.command import label
    from keras_ensembles.runs.pool import suggest
    from keras_ensembles.runs.training import train

__all__ = [
    "DeepEnsembleClassifier",
    "DeepEnsembleRegressor",
    "Ensemble",
    "InputError",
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
    "DeepEnsembleClassifier": "runs.estimator",
    "DeepEnsembleRegressor": "runs.estimator",
    "Ensemble": "runs.ensemble",
    "InputError": "errors",
    "TrainingError": "errors",
    "average_members": "ensemble.averaging",
    "build_member": "members.networks.architectures",
    "compare": "runs.comparing",
    "count_flops": "members.networks.flops",
    "decompose": "inspection.subnetworks",
    "label": "runs.labelling.command",
    "suggest": "runs.pool",
    "load": "runs.ensemble",
    "train": "runs.training",
    "write_report": "inspection.report.page",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    importlib.import_module(f"{__name__}.runs.notebook").silence_tensorflow()
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
