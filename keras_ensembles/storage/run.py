"""A finished run in memory."""

import contextlib
import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.opening import open_dataset
from keras_ensembles.data.schema import READING_SETTINGS
from keras_ensembles.data.unlabelled import Chunk, Inputs, read_chunks
from keras_ensembles.errors import InputError
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.prediction.tables import MoreColumns, PredictionTables
from keras_ensembles.storage import folder
from keras_ensembles.storage.quantized import quantize_networks
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.targets.metric_types import Metrics
from keras_ensembles.targets.rules import RuleOptions, Rules

_MAX_SAMPLES = 200


@dataclasses.dataclass(frozen=True, eq=False)
class Run:
    """A predictor, with the folder and the records of its run."""

    directory: Path
    config: RunConfig
    metrics: Metrics
    predictor: Predictor

    @classmethod
    def open(cls, directory: Path, predictor: Predictor | None = None) -> Self:
        """Reads a run folder. A caller that has just written it can pass its `predictor`."""
        config, metrics = folder.read_records(directory)
        predictor = predictor or folder.load_predictor(directory, config)
        return cls(directory.absolute(), config, metrics, predictor)

    @functools.cached_property
    def quantized(self) -> Self:
        """The same run, with 8-bit products in its pre-trained networks."""
        predictor = folder.load_predictor(self.directory, self.config)
        quantize_networks(predictor, self.predictor, self.samples(None))
        return dataclasses.replace(self, predictor=predictor)

    def report_data(self) -> dict[str, np.ndarray]:
        return folder.read_report_data(self.directory, self.config)

    def own_settings(self, reading: Mapping[str, object]) -> Settings:
        """Returns the settings by which the run's own data is read."""
        return Settings.from_keywords({**vars(self.config.settings), **reading})

    def settings(self, reading: Mapping[str, object]) -> Settings:
        """Returns the run's settings for another file, without those that were for its own file."""
        return self.own_settings({**dict.fromkeys((*READING_SETTINGS, "group_pattern")), **reading})

    def chunks(
        self, inputs: Inputs, keep: Sequence[str] = (), reading: Mapping[str, object] | None = None
    ) -> Iterator[Chunk]:
        """Reads unlabelled inputs. `keep` names the columns to carry through."""
        keep = [keep] if isinstance(keep, str) else list(dict.fromkeys(keep))
        schema = self.predictor.schema.with_settings(self.settings(reading or {}))
        return read_chunks(inputs, schema, keep)

    def samples(self, inputs: Inputs | None) -> Iterator[pd.DataFrame]:
        """Yields some of `inputs` or, without any, of the run's own data if it is still there."""
        if inputs is not None:
            batches = (chunk.rows for chunk in self.chunks(inputs) if len(chunk.rows))
            for rows in itertools.islice(batches, 2):
                yield rows[: _MAX_SAMPLES // 2]
        elif self.config.dataset is not None:
            with contextlib.suppress(InputError):
                dataset = open_dataset(
                    self.config.dataset, self.config.settings, self.config.schema
                )
                count = len(dataset.splits[-1].labels)
                indices = np.arange(0, count, count // _MAX_SAMPLES + 1)
                parts = np.array_split(indices, len(indices) // 32 + 1)
                yield from map(dataset.splits[-1].read, parts)

    def rules(self, options: RuleOptions) -> Rules:
        """Returns the rules in `options`, and the run's own in the place of those it lacks."""
        return self.config.fit_rules(self.predictor.target, options.over(self.config.rules))

    def prediction_tables(
        self,
        coverage: float | None = None,
        probabilities: bool = False,
        defaults: Rules = Rules(),  # noqa: B008
        more_columns: MoreColumns | None = None,
        **rule_options: Any,
    ) -> PredictionTables:
        """Returns the tables for one request's options, whose rules replace the `defaults`."""
        requested = vars(self.config.fit_rules(self.predictor.target, RuleOptions(**rule_options)))
        given = {name: rule for name, rule in requested.items() if rule is not None}
        rules = dataclasses.replace(defaults, **given)
        return PredictionTables(
            self.predictor, coverage, probabilities, rules, more_columns=more_columns
        )
