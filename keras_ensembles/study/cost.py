"""Reproduces Table 3, the cost of one prediction. Nothing is trained."""

import functools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.settings import Settings
from keras_ensembles.members.networks.flops import network_cost
from keras_ensembles.planning.recipes.paper import PaperImages
from keras_ensembles.selection.steps import summarize
from keras_ensembles.study import outputs
from keras_ensembles.study.experiment import Context, Experiment, Row, dataset_name
from keras_ensembles.study.published import published
from keras_ensembles.study.results import Record, Results
from keras_ensembles.study.runner import Cell, untrained_cell


def cells(experiment: Experiment, context: Context) -> list[Cell]:
    """Returns a cell for each pair of a model and a data set."""
    settings = Settings(**context.machine)
    return [
        untrained_cell(
            key, functools.partial(_measure, dataset, ModelName.parse(row.model), settings)
        )
        for key, dataset, row, _ in _entries(experiment)
    ]


def _entries(experiment: Experiment) -> Iterator[tuple[str, str, Row, float]]:
    """Yields the record key, data set, row and published cost of each cell.

    An experiment that is shown beside a published table has only the cells which that table fills.
    """
    for row in experiment.rows:
        for dataset in experiment.datasets:
            name = dataset_name(dataset)
            published_costs = published(experiment.published, name, row)["mean"]
            if len(published_costs) or not experiment.published:
                yield f"{name} cost {row.model}", dataset, row, published_costs.mean()


def _measure(dataset: str, name: ModelName, settings: Settings) -> Record:
    data = summarize(dataset, settings)
    recipe = PaperImages().network_recipe(name, data, epochs=None)
    costs = network_cost(name, recipe.input_shape(data.shape), data.classes)
    return dict(zip(("flops", "parameters", "paper_mflops"), costs, strict=True))


def write(experiment: Experiment, results: Results, folder: Path) -> None:
    """Writes the table of costs from the stored results."""
    table = pd.DataFrame(
        {
            "dataset": dataset_name(dataset),
            "model": row.model,
            "mflops": results.get(key).get("flops", np.nan) / 1e6,
            "paper_mflops": results.get(key).get("paper_mflops", np.nan),
            "published": published_cost,
        }
        for key, dataset, row, published_cost in _entries(experiment)
    )
    table["difference"] = table["paper_mflops"] - table["published"]

    def format_column(name: str, style: str, absent: str) -> pd.Series:
        return table[name].map(lambda value: absent if pd.isna(value) else format(value, style))

    text = pd.DataFrame({
        "Data": table["dataset"],
        "Model": table["model"],
        "MFLOPs (profiler)": format_column("mflops", ",.1f", outputs.NOT_RUN),
        "The paper's count (our model)": format_column("paper_mflops", ".4f", outputs.NOT_RUN),
        "Published": format_column("published", "g", outputs.NOTHING),
        "Difference": format_column("difference", "+.4f", outputs.NOTHING),
    })  # fmt: skip
    note = "The paper's count is a weighted sum of weights, which it truncates when printing."
    outputs.write_tables(experiment, folder, table, {"One prediction": text}, [note])
