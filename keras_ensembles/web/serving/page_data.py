"""What the prediction page shows of a prediction beside its row, from the code that made it."""

import numpy as np
import pandas as pd

from keras_ensembles.aliases import JsonObject
from keras_ensembles.config.plan import Plan
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.unlabelled import read_chunks
from keras_ensembles.explanation.attributions import row_attributions
from keras_ensembles.prediction.effects import explained_label
from keras_ensembles.prediction.tables import PredictionTables
from keras_ensembles.targets.outputs import DEFAULT_COVERAGE
from keras_ensembles.targets.target import Target

_MAX_SHOWN_NAMES = 30


def introduction(target: Target, plan: Plan) -> str:
    """Returns a sentence on what the run predicts. Ordered classes come in their order."""
    if target.kind == "anomaly":
        return f"It predicts {target.description}."
    names = [target.names[x] for x in np.argsort(target.ranks)] if target.ranks else target.names
    column = plan.overview.get("Label column") if target.kind == "class" else None
    subject = f"the column {column}, as " if column else ""
    return f"It predicts {subject}{target.description}: {listed(names, _MAX_SHOWN_NAMES)}."


def rule_facts(tables: PredictionTables) -> JsonObject:
    """Returns the class that `flagged` is for, and the score above which an image is anomalous."""
    rules, target, threshold = tables.rules, tables.predictor.target, tables.rules.anomaly_threshold
    if target.kind == "anomaly" and threshold is None:
        threshold = float(target.thresholds(DEFAULT_COVERAGE)[0])
    return {"flagged_for": rules.recall and target.names[rules.recall[0]], "threshold": threshold}


def row_reasons(tables: PredictionTables, cells: pd.DataFrame) -> list[JsonObject]:
    """Returns the rows of `reasons.csv` for the form's one row, if it can be read."""
    predictor, names = tables.predictor, list(tables.predictor.schema.names())
    rows = next(read_chunks(cells, predictor.schema)).rows
    if rows.empty or set(names) == set(predictor.schema.files):
        return []
    index = explained_label(predictor.target, tables.rules)
    table = row_attributions(
        predictor, "", rows, cells[names].iloc[0].fillna(""), index, tables.rules
    )
    return list(table[["column", "value", "effect", "unit", "typical", "total"]].to_dict("records"))
