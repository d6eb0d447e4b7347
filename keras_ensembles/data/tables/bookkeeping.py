"""Finds the columns that an annotation tool adds, which describe the labelling and no example."""

import pandas as pd

from keras_ensembles.data.tables.table_files import column_key

# Only an annotation tool writes these names.
_MARKERS = {"annotation_id", "annotator", "annotator_id", "annotated_by"}
_MARKERS |= {"labeler", "labeller", "labeled_by", "labelled_by"}
# In any other table these may be real inputs, such as the lead time of a booking.
_COMPANIONS = {"id", "task_id", "inner_id", "project", "input_hash", "task_hash", "session_id"}
_COMPANIONS |= {"created_at", "updated_at", "annotated_at", "labeled_at", "labelled_at"}
_COMPANIONS |= {"timestamp", "lead_time", "agreement", "completed_by", "updated_by", "view_id"}


def bookkeeping_columns(cells: pd.DataFrame) -> list[str]:
    """Returns the tool's columns, or none if the table does not come from such a tool."""
    keys = {name: column_key(name).replace(" ", "_").lstrip("_") for name in cells}
    if not _MARKERS & set(keys.values()):
        return []
    return [name for name, key in keys.items() if key in _MARKERS | _COMPANIONS]
