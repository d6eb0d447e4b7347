"""Stores a study's measurements in `results.json`, the only source of its tables and figures."""

import json
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.ownership import is_record
from keras_ensembles.storage.migrate import study_records

Record = JsonObject


class Results:
    """The records of a run folder, by key."""

    def __init__(self, run_dir: Path) -> None:
        self._path = run_dir / "results.json"
        self.records: dict[str, Record] = {}
        if self._path.exists():
            self.records = study_records(files.read_json(self._path, keys=["records"]))

    def get(self, key: str) -> Record:
        """Returns the record, or an empty one if it has not been run."""
        return self.records.get(key, {})

    def by_seed(self, prefix: str) -> dict[int, Record]:
        """Returns every stored run of a cell, including seeds beyond this command's --runs."""
        keys = (key for key in self.records if key.startswith(prefix))
        return dict(sorted((int(key.removeprefix(prefix)), self.records[key]) for key in keys))

    def put(self, key: str, record: Record) -> None:
        """Stores a record, with its floats rounded to six decimals, and rewrites the file."""
        self.records[key] = json.loads(json.dumps(record), parse_float=lambda x: round(float(x), 6))
        # Each record gets one line, so that version control shows which results changed.
        lines = (f"{json.dumps(k)}: {json.dumps(v)}" for k, v in sorted(self.records.items()))
        opening = f'{{"format_version": {files.FORMAT_VERSION}, "records": {{\n'
        files.write_text(self._path, opening + ",\n".join(lines) + "\n}}\n", is_record)
