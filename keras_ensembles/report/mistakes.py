"""Lays out the stored rows of the worst mistakes as a table."""

import re
from collections.abc import Sequence
from typing import NamedTuple


class MistakeRows(NamedTuple):
    """The inputs of the mistakes.

    Attributes:
        columns: The names of the columns.
        locations: Where each row is found, such as `line 7`.
        cells: Each row's cell in each column.
    """

    columns: list[str]
    locations: list[str]
    cells: list[list[str]]


def split_rows(texts: Sequence[str]) -> MistakeRows:
    """Splits texts of the form `line 7: age = 31; town = Ayr`, which all name the same columns."""
    locations = [text.partition(": ")[0] for text in texts]
    records = [f"; {text.partition(': ')[2]}" for text in texts]
    # A cell may itself look like `; name = `, but only a column's name is in every row.
    candidates = re.findall(r"(?=; ([^;]*?) = )", records[0], re.S) if records else []
    columns = [x for x in dict.fromkeys(candidates) if all(f"; {x} = " in row for row in records)]
    pattern = re.compile("".join(f"; {re.escape(name)} = (.*?)" for name in columns), re.S)
    matches = [pattern.fullmatch(record) for record in records]
    if not all(matches):
        return MistakeRows(["Inputs"], locations, [[record[2:]] for record in records])
    return MistakeRows(columns, locations, [list(match.groups()) for match in matches if match])
