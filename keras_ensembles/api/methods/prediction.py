"""The methods of `Ensemble` that take unlabelled inputs."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_ensembles.api.methods.stored_run import StoredRun
from keras_ensembles.api.notebook import shown_progress
from keras_ensembles.config.settings import ProgressCallback
from keras_ensembles.data.schema import IMAGE
from keras_ensembles.data.tf_datasets import check_fixed_order
from keras_ensembles.data.unlabelled import Inputs
from keras_ensembles.errors import InputError, unknown_name
from keras_ensembles.prediction.heat_maps import at_image_size, heat_maps
from keras_ensembles.prediction.out_of_distribution import semantic_embedding
from keras_ensembles.prediction.tables import PredictionTables
from keras_ensembles.targets.costs import Costs
from keras_ensembles.targets.rules import RuleOptions


class PredictionMethods(StoredRun):
    def predict(
        self,
        inputs: Inputs,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Predicts, and says how sure each prediction is.

        Args:
            inputs: What to predict.
            coverage: How often a prediction set or interval should hold the truth. Default: 0.9.
            probabilities: Whether to add a column for each class.
            keep_columns: Columns of a table to carry through to the result.
            costs: Adds a column `decision`, with the class of least expected cost. It is a CSV file
                or a data frame with the columns `true`, `predicted` and `cost`, or a mapping from
                `(true, predicted)` to the cost. An unlisted mistake costs 1.
            min_accuracy: Adds a column `accept`, for predictions that together reach this accuracy.
            min_recall: Adds a column `flagged`, which catches this share of a class or label. It
                is written as `"ill:0.95"` or `("ill", 0.95)`.
            false_alarms: In an anomaly run, the share of good images that may be `anomalous`.
                Default: the run's own.
            **reading: How to read the file.

        Returns:
            A row for each input, with the columns of the `predict` command. An input that cannot
            be read has its reason in the column `error`.

        Raises:
            InputError: If the inputs lack something that the run needs, or an option does not
                apply to this run.

        Example:

        >>> ensemble.predict("patients.csv", min_recall=("ill", 0.95))  # doctest: +SKIP
        """
        tables = self.predict_chunks(
            inputs,
            coverage=coverage,
            probabilities=probabilities,
            keep_columns=keep_columns,
            costs=costs,
            min_accuracy=min_accuracy,
            min_recall=min_recall,
            false_alarms=false_alarms,
            **reading,
        )
        return pd.concat(tables, ignore_index=True)

    def predict_chunks(
        self,
        inputs: Inputs,
        *,
        coverage: float | None = None,
        probabilities: bool = False,
        keep_columns: Sequence[str] = (),
        costs: Costs | None = None,
        min_accuracy: float | None = None,
        min_recall: str | tuple[str, float] | None = None,
        false_alarms: float | None = None,
        **reading: Any,
    ) -> Iterator[pd.DataFrame]:
        """Yields the rows of `predict` a few hundred at a time, for inputs too large for memory.

        Args:
            inputs: What to predict.
            coverage: As in `predict`.
            probabilities: As in `predict`.
            keep_columns: As in `predict`.
            costs: As in `predict`.
            min_accuracy: As in `predict`.
            min_recall: As in `predict`.
            false_alarms: As in `predict`.
            **reading: How to read the file.

        Yields:
            Data frames of consecutive rows.

        Raises:
            InputError: Where `predict` does.

        Example:

        >>> sum(len(rows) for rows in ensemble.predict_chunks("archive/"))  # doctest: +SKIP
        """
        rules = self._rules(RuleOptions(costs, min_accuracy, min_recall, false_alarms))
        tables = PredictionTables(self._predictor, coverage, probabilities, rules)
        yield from tables.tables(self._chunks(inputs, keep_columns, reading), check_drift=True)

    def suggest(
        self,
        inputs: Inputs,
        count: int = 20,
        *,
        keep_columns: Sequence[str] = (),
        progress: ProgressCallback | None = None,
        **reading: Any,
    ) -> pd.DataFrame:
        """Chooses the unlabelled inputs that are most worth labelling next.

        Args:
            inputs: The unlabelled inputs.
            count: How many to choose.
            keep_columns: Columns of a table to carry through to the result.
            progress: Called with the share of the work done and a short text.
            **reading: How to read the file.

        Returns:
            The rows of `predict` for those inputs, the most useful first.

        Raises:
            InputError: If no input is both readable and new to the run.

        Example:

        >>> ensemble.suggest("new/", count=10)["input"]  # doctest: +SKIP
        """
        chunks = self._chunks(inputs, keep_columns, reading)
        with shown_progress(progress) as progress:
            return PredictionTables(self._predictor).suggestions(chunks, count, progress)

    def embed(self, inputs: Inputs, **reading: Any) -> np.ndarray:
        """Returns a vector for each input, such that similar inputs lie close together.

        For images it holds each frozen backbone's last features, and for texts and columns their
        encoded values. A run that was trained from scratch on pixels has only image statistics.

        Args:
            inputs: What to embed.
            **reading: How to read the file.

        Returns:
            A float32 array of the shape `[example, feature]`, in the order of `predict`'s rows.

        Raises:
            InputError: If an input cannot be read, or there is none.

        Example:

        >>> sklearn.cluster.KMeans(5).fit_predict(ensemble.embed("new/"))  # doctest: +SKIP
        """
        check_fixed_order(inputs)
        preprocessor = self._predictor.preprocessor
        parts = [
            semantic_embedding(preprocessor, preprocessor.encode(chunk.all_rows()))
            for chunk in self._chunks(inputs, (), reading)
        ]
        if not parts:
            raise InputError("There are no inputs. Pass at least one.")
        return np.vstack(parts, dtype=np.float32)

    def heat_maps(self, inputs: Inputs, *, column: str | None = None, **reading: Any) -> np.ndarray:
        """Shows which parts of each image the prediction rests on.

        A run with patch members, such as an anomaly run, shows how unusual each part is. Any other
        pre-trained run gives a class activation map. Both come from the forward pass that predicts.
        Networks that were trained from scratch get an occlusion map, which takes 50 predictions.

        Args:
            inputs: The images, or a table that names them.
            column: The image input, in a run that has several. Default: the first.
            **reading: How to read the file.

        Returns:
            Values from 0 to 1, as `[image, height, width]`. The size is the one at which the run
            reads images, so stretch a map over the whole of its image.

        Raises:
            InputError: If the run takes no image, or an input cannot be read.

        Example:

        >>> ensemble.heat_maps(["tile.jpg"]).shape  # doctest: +SKIP
        (1, 336, 336)
        """
        check_fixed_order(inputs)
        schema = self._predictor.schema
        if not (names := schema.names(IMAGE)) or schema.shape is None:
            raise InputError("This run takes no image. `explain` shows the effects of its columns.")
        if column is not None and column not in names:
            raise unknown_name("image input", column, names)
        maps = [
            at_image_size(grid, schema.shape)
            for chunk in self._chunks(inputs, (), reading)
            for grid in heat_maps(self._predictor, chunk.all_rows(), column or names[0]).grids
        ]
        return np.array(maps, np.float32).reshape(-1, *schema.shape[:2])
