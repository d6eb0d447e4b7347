"""Turns the tasks of Label Studio's full JSON export into the rows of its CSV export."""

import json
from collections.abc import Iterator
from typing import Any

from keras_ensembles.aliases import JsonObject


def is_task(record: JsonObject) -> bool:
    return isinstance(record.get("data"), dict) and isinstance(record.get("annotations"), list)


def annotation_records(task: JsonObject) -> Iterator[JsonObject]:
    """Yields a record for each annotation, or one without an annotator if the task has none.

    Skipped annotations, drafts and a model's predictions are not labels.
    """
    annotations = [x for x in task["annotations"] if not x.get("was_cancelled")]
    record = task["data"] | {"id": task.get("id"), "annotation_id": None, "annotator": None}
    if not annotations:
        yield record
    for number, annotation in enumerate(annotations):
        answers: dict[str, list[Any]] = {}
        for result in annotation.get("result", ()):
            if "from_name" in result:  # A relation between two regions has none.
                answers.setdefault(result["from_name"], []).append(result["value"])
        cells = {name: json.dumps(values) for name, values in answers.items()}
        yield record | cells | {"annotation_id": annotation.get("id", number)}
