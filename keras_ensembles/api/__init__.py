"""The public interface: `train`, `load`, `Ensemble`, `compare` and the estimators."""
