"""A finished run, as Python users hold it."""

import os
from pathlib import Path
from typing import Any

import keras

from keras_ensembles.api.methods.deployment import DeploymentMethods
from keras_ensembles.api.methods.inspection import InspectionMethods
from keras_ensembles.api.methods.prediction import PredictionMethods
from keras_ensembles.config import machine
from keras_ensembles.prediction.averaging import members_of
from keras_ensembles.report.card import summary_card
from keras_ensembles.storage import folder


class Ensemble(PredictionMethods, InspectionMethods, DeploymentMethods):
    """A trained ensemble. `train` and `load` return one; do not construct it yourself.

    Wherever a method takes `inputs`, they may be a path (an image, a folder of images, an `.npz`
    file or a table), a data frame, an array of images or of rows, a `tf.data.Dataset`, or a list of
    image paths, of Pillow images, of arrays or of texts. A run with several inputs takes a table,
    in which an image is its file's path.

    Wherever it takes `**reading`, those are `train`'s settings for reading a file, such as
    `encoding`, `sheet` or `decimal`.

    Example:

    >>> ensemble = load("runs/photos")  # doctest: +SKIP
    >>> ensemble.predict("new/")[["input", "label", "confidence"]]  # doctest: +SKIP
    """

    @property
    def model(self) -> keras.Model:
        """The averaging model, as in `ensemble.keras`.

        It returns the members' weighted mean scores before calibration, and takes images with
        pixels from 0 to 255. It does not decode files, fit a pixel range or resize with
        antialiasing, as `predict` does, so images that were resized in another way can score a
        few points lower. For a model that agrees with `predict` on raw inputs, use `export`.
        """
        return self._predictor.whole_model

    @property
    def members(self) -> list[keras.Model]:
        """The members, each as a model from its own feature blocks to logits."""
        return members_of(self._predictor.model)

    @property
    def class_names(self) -> tuple[str, ...]:
        """The names of the classes, of the labels, or of the regression target."""
        return self._predictor.target.names

    @property
    def metrics(self) -> dict[str, Any]:
        """The content of `metrics.json`."""
        return self._metrics

    def __repr__(self) -> str:
        target, recipe = self._predictor.target, self._config["identity"]["recipe"]
        score = f"{target.metric}={self._metrics[target.metric]:.4g}"
        return f"Ensemble(run_dir={str(self._run_dir)!r}, recipe={recipe!r}, {score})"

    def _repr_html_(self) -> str:
        return summary_card(self._run_dir, self._config, self._metrics)


def load(run_dir: str | os.PathLike[str]) -> Ensemble:
    """Opens a finished run. Nothing in the folder is executed.

    Args:
        run_dir: The folder that `train` or `distill` wrote, with this release or an earlier one.

    Returns:
        The trained ensemble.

    Raises:
        InputError: If the folder holds no finished run, is damaged, or is from a later release.

    Example:

    >>> load("runs/photos").class_names  # doctest: +SKIP
    ('cat', 'dog')
    """
    machine.share_gpus()
    config, _ = folder.read_records(Path(run_dir))
    return Ensemble(folder.load_predictor(Path(run_dir), config), Path(run_dir))
