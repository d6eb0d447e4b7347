"""A few lines on what was read, in which a user can spot a misreading."""

from collections.abc import Iterable, Sequence

from keras_ensembles.data.examples import Dataset
from keras_ensembles.data.schema import CATEGORY, DATE, NUMBER, TEXT

_MOST_NAMES = 12


def overview(dataset: Dataset, findings: Sequence[str]) -> dict[str, str]:
    """Each line by its heading."""
    schema = dataset.schema
    black, white = schema.pixel_range or (0, 255)
    lines = {
        "Test split": dataset.test and f"{len(dataset.test.labels):,} examples",
        "Label column": dataset.label_column,
        "Numbers": listed(
            c.name + f" (in {c.unit})" * bool(c.unit) for c in schema.columns if c.kind == NUMBER
        ),
        "Read as blank": listed(f"{value:g} in {name}" for name, value in dataset.placeholders),
        "Dates": listed(schema.names(DATE)),
        "Categories": listed(schema.names(CATEGORY)),
        "Texts": listed(schema.names(TEXT)),
        "Left out": listed(f"{name} ({why})" for name, why in dataset.left_out.items()),
        "Bands": schema.bands and ", ".join(map(str, schema.bands)),
        "Images": schema.shape
        and f"{' × '.join(map(str, schema.shape))}, from black at {black:g} to white at {white:g}",
        "Repeats": "; ".join(findings) or (not dataset.published and "none found"),
    }
    return {heading: str(text) for heading, text in lines.items() if text}


def listed(names: Iterable[str]) -> str:
    every = list(names)
    more = len(every) - _MOST_NAMES
    return ", ".join(every[:_MOST_NAMES]) + f" and {more:,} more" * (more > 0)


def format_number(number: float, digits: int = 4) -> str:
    """Rounded, and without an exponent unless it is very large or small."""
    return f"{float(f'{number:.{digits}g}'):.12g}"
