"""The Python interface: `train`, `load`, `Ensemble` and the estimators."""
