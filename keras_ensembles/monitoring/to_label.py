"""Chooses the logged inputs that are most worth labelling, and writes them for `label`."""

import base64
import itertools
import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.file_types import FILE_TYPES
from keras_ensembles.data.schema import Schema
from keras_ensembles.monitoring.drift_tests import Cluster
from keras_ensembles.monitoring.log_file import read_log
from keras_ensembles.ownership import never, table_with
from keras_ensembles.spreadsheets import write_table

_ID = "prediction_id"


def most_useful(log: pd.DataFrame, clusters: Sequence[Cluster], count: int) -> pd.DataFrame:
    """Takes turns among each cluster, the unfamiliar inputs and the most uncertain ones.

    The clusters have two turns, since a new class needs many labels.
    """
    unfamiliar = log[log["unfamiliar"].astype(bool)].sort_values("unfamiliarity", ascending=False)
    halves = [x.rows.intersection(log.index, sort=False)[i::2] for x in clusters for i in (0, 1)]
    queues = [*halves, unfamiliar.index, log.sort_values("margin", kind="stable").index]
    turns = (row for rows in itertools.zip_longest(*queues) for row in rows if row is not None)
    return log.loc[list(dict.fromkeys(turns))].drop_duplicates("hash")[:count]


def logged_inputs(log_path: Path, ids: Sequence[str]) -> dict[str, JsonObject]:
    """Returns the raw inputs of these predictions, in order, where the log has them."""
    wanted = set(ids)
    found = {x["id"]: x.get("inputs") for x in read_log(log_path) if x and x["id"] in wanted}
    return {key: inputs for key in ids if (inputs := found.get(key))}


def write_inputs(inputs: dict[str, JsonObject], schema: Schema, path: Path) -> None:
    """Writes a table of the inputs, and their files into a folder of the same name.

    No file is ever removed, since a file of labels may name it.
    """
    folder, rows = path.with_suffix(""), []
    header = ",".join(re.escape(name.replace(",", " ")) for name in (_ID, *schema.names()))
    with files.staged(path, table_with(header)) as temporary:
        for key, cells in inputs.items():
            row = {_ID: key} | {name: cells[name] for name in schema.names()}
            for number, name in enumerate(schema.files):
                file_type = FILE_TYPES[schema.column(name).kind]
                suffix = file_type.suffix.search(cells[name]["name"])
                stem = re.sub(r"\W", "_", key) + (f"-{number}" if number else "")
                image = folder / f"{stem}{suffix[0] if suffix else file_type.usual_suffix}"
                if not image.exists():
                    with files.staged(image, never) as new:
                        new.write_bytes(base64.b64decode(cells[name]["base64"]))
                row[name] = f"{folder.name}/{image.name}"
            rows.append(row)
        write_table(pd.DataFrame(rows, dtype=object), temporary)
