"""Without a column name to look for, the separator is still the file's own."""

import numpy as np
import pandas as pd
import pytest

from keras_ensembles.data.schema import Schema
from keras_ensembles.data.tables.table_files import read_cells

TABLES = {
    "one text with semicolons": {"id": list("abcd"), "text": ["ok", "&lt;a&gt; b; c", "no", "x"]},
    "lists in every row": {"id": list("abcd"), "tags": ["a;b;c", "d;e;f", "g;h;i", "j;k;l"]},
    "decimal commas": {"x": ["1,5", "2,5", "3,5"], "y": ["4,5", "5,5", "6,5"]},
    "bars in texts": {"name": list("abc"), "title": ["a | b | c", "d | e | f | g", "h"]},
    "a lone column": {"text": ["fine", "so; so; so", "yes, and no", "a | b", "none"]},
}


@pytest.mark.parametrize("title", ["", "A title\n\n"])
@pytest.mark.parametrize("separator", [",", ";", "\t", "|"])
@pytest.mark.parametrize("name", TABLES)
def test_other_separators_inside_cells_stay_there(name, separator, title, tmp_path):
    table = pd.DataFrame(TABLES[name])
    title *= table.shape[1] > 1  # Above a lone column, a title cannot be told from the header.
    (path := tmp_path / "table.csv").write_text(title + table.to_csv(index=False, sep=separator))
    assert read_cells(path, (), Schema()).to_dict("list") == TABLES[name]


@pytest.mark.parametrize("seed", range(40))
def test_any_texts_come_back_as_they_were_written(seed, tmp_path):
    random = np.random.default_rng(seed)
    words, shape = ["ab", "cd,", "ef;", "g|h", 'i"j', "kl"], (12, random.integers(2, 5), 3)
    cells = [[" ".join(cell) for cell in row] for row in random.choice(words, shape)]
    table = pd.DataFrame(cells).add_prefix("text ")
    table.to_csv(path := tmp_path / "table.csv", index=False, sep=",;\t|"[seed % 4])
    assert read_cells(path, (), Schema()).to_dict("list") == table.to_dict("list")
