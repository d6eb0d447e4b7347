"""Label images or rows, and say how sure each label is."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from absl import flags

from keras_ensembles.cli import common_flags
from keras_ensembles.errors import InputError

_HEADER = b"input,label,confidence,"


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "An image, a folder of images, an .npz file (its x_test) or a table."
    common_flags.define(values, str, "inputs", None, text)
    common_flags.define(values, str, "output", None, "The CSV to write. Default: standard output.")
    text = "How often a prediction set should hold the true label. Default: 0.9."
    common_flags.define(values, float, "coverage", None, text)
    common_flags.define_settings(values, common_flags.UNLABELLED)


def run(values: flags.FlagValues) -> None:
    run_dir, inputs = (common_flags.required_path(values, name) for name in ("run_dir", "inputs"))
    reading = common_flags.given_settings(values)

    from keras_ensembles.runs.ensemble import load
    from keras_ensembles.spreadsheets import write_rows

    rows = unreadable = unfamiliar = 0
    with _output(values.output) as stream:
        for table in load(run_dir).predict_chunks(inputs, coverage=values.coverage, **reading):
            write_rows(table, stream, header=not rows)
            rows += len(table)
            unreadable += (table["error"] != "").sum()
            unfamiliar += table["unfamiliar"].eq(True).sum()
        if unreadable == rows:
            first = table.iloc[0]
            raise InputError(f"No input can be read. Check {first['input']}: {first['error']}.")
    if unreadable:
        print(f"warning: {unreadable} inputs are unreadable; see column `error`.", file=sys.stderr)
    if values.output:
        print(
            f"Wrote {rows:,} rows to {values.output}. {unfamiliar:,} look unlike the training data."
        )


@contextlib.contextmanager
def _output(name: str | None) -> Iterator[IO[str]]:
    from keras_ensembles import files

    if not name:
        yield sys.stdout
        return
    path = Path(name).expanduser()
    if path.exists() and not _is_replaceable(path):
        raise InputError(
            f"{path} exists and holds no earlier predictions. Choose another --output."
        )
    files.clear_leftovers(path.parent)
    with files.staged(path) as temporary, temporary.open("w", encoding="utf-8", newline="") as file:
        yield file


def _is_replaceable(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_HEADER)) in (_HEADER, b"")
