"""What all the methods of `Ensemble` share."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.data.unlabelled import Chunk, Inputs, read_chunks
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.storage import folder
from keras_ensembles.targets.rules import RuleOptions, Rules


class StoredRun:
    """A predictor, with the folder and the records of its run."""

    def __init__(self, predictor: Predictor, run_dir: Path) -> None:
        self._predictor, self._run_dir = predictor, run_dir.absolute()
        self._config, self._metrics = folder.read_records(run_dir)

    def _chunks(
        self, inputs: Inputs, keep: Sequence[str], reading: dict[str, Any]
    ) -> Iterator[Chunk]:
        keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        return read_chunks(
            inputs, self._predictor.schema.with_settings(self._settings(reading)), keep
        )

    def _settings(self, reading: dict[str, Any]) -> Settings:
        """Returns the run's settings for another file, without those that were for its own file."""
        unset = dict.fromkeys((*READING_SETTINGS, "group_pattern"))
        return Settings.from_keywords(self._config["settings"] | unset | reading)

    def _rules(self, options: RuleOptions) -> Rules:
        # A distilled run records no class weights, and inherits those of its teacher.
        had_class_weights = self._config["identity"].get("class_weighting", True)
        return Rules.fit(self._predictor.target, options, had_class_weights)
