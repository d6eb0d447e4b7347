"""A few lines on what was read, in which a user can spot a misreading."""

from collections.abc import Sequence

from keras_ensembles.data.dataset import Dataset
from keras_ensembles.data.formatting import listed
from keras_ensembles.data.inputs.kinds import inputs_by_kind


def overview(dataset: Dataset, duplicate_findings: Sequence[str]) -> dict[str, str]:
    """Returns each line of the overview by its heading."""
    lines = {
        "Test split": dataset.test and f"{len(dataset.test.labels):,} examples",
        "Label column": dataset.label_column,
    }
    for kind, names in inputs_by_kind(dataset.schema).items():
        lines |= kind.overview(dataset.schema.select(names))
    lines["Read as blank"] = listed(f"{value:g} in {name}" for name, value in dataset.sentinels)
    lines["Left out"] = listed(f"{name} ({reason})" for name, reason in dataset.left_out.items())
    if not dataset.published:
        lines["Duplicates"] = "; ".join(duplicate_findings) or "none found"
    return {heading: text for heading, text in lines.items() if text}
