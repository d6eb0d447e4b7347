"""Trains a model on the page's labels, describes it, and exports it."""

import collections
import contextlib
import functools
import tempfile
import threading
from collections.abc import Mapping
from pathlib import Path

from keras_ensembles import files
from keras_ensembles.aliases import JsonObject
from keras_ensembles.errors import InputError
from keras_ensembles.report.summary import alarms, more_labels_advice
from keras_ensembles.storage import folder, layout
from keras_ensembles.targets.kinds import TARGETS
from keras_ensembles.web.labelling.annotations import Annotations
from keras_ensembles.web.labelling.job import Job
from keras_ensembles.web.labelling.store import LabelStore

# This file marks a run folder as the page's own, and holds the hash of the labels that it used.
_RECORD = "labelling.json"
_MIN_LABELS_PER_CLASS = 2


class Trainer:
    """The page's model, in a run folder beside the label file. One job runs at a time.

    Attributes:
        run_dir: The run folder.
    """

    def __init__(self, store: LabelStore, settings: Mapping[str, object]) -> None:
        self._store = store
        self.run_dir = store.path.with_name(f"{store.path.stem}_model")
        # These two describe the unlabelled table. The label file is always a CSV file in UTF-8.
        self._settings = {k: v for k, v in settings.items() if k not in ("encoding", "sheet")}
        self._lock = threading.Lock()
        self._job: Job | None = None
        self._exports = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._downloads: dict[tuple[str, str], Path] = {}
        self._description: dict[str, object] = {}

    @property
    def version(self) -> str:
        """Identifies the finished model. It is empty if there is none."""
        try:
            is_own = (self.run_dir / _RECORD).exists()
            return str((self.run_dir / layout.METRICS).stat().st_mtime_ns) if is_own else ""
        except OSError:
            return ""

    def state(self, labels_version: str) -> JsonObject:
        """Returns the last job and the model, for the page."""
        with self._lock:
            job = self._job.state if self._job else None
            if not (job and job["task"] == "train" and job["status"] == "running"):
                self._describe()
            model = self._description or None
            if model:
                model = model | {
                    "is_current": model["labels_version"] == labels_version,
                    "downloads": [x for at, x in list(self._downloads) if at == model["version"]],
                }
            return {"job": job, "model": model, "run_dir": str(self.run_dir)}

    def train(self) -> None:
        current, _, labels_version = self._store.snapshot()
        _check_enough(current)
        settings = {"skip_unreadable": True} | self._settings
        settings["target"] = "tags" if current.multi_label else "class"
        if current.multi_label:
            settings["use_names"] = False
        record = self.run_dir / _RECORD
        with self._lock:
            self._check_idle()
            if not record.exists():
                if self.run_dir.exists() and any(self.run_dir.iterdir()):
                    raise InputError(f"{self.run_dir} holds files of your own. Move or rename it.")
                files.write_json(record, {"labels_version": ""})
            request = {"dataset": self._store.path, "run_dir": self.run_dir, "settings": settings}
            self._job = Job(
                {"task": "train", **request},
                lambda _: files.write_json(record, {"labels_version": labels_version}),
            )

    def export(self, format_name: str) -> None:
        with self._lock:
            self._check_idle()
            if not (version := self.version):
                raise InputError("There is no model yet. Train one first.")
            for key in [key for key in self._downloads if key[0] != version]:
                files.remove(self._downloads.pop(key), Path.is_file)
            scratch = tempfile.mkdtemp(dir=self._exports.name)
            request = {"run_dir": self.run_dir, "format": format_name, "folder": scratch}
            keep = functools.partial(self._keep_download, version, format_name)
            self._job = Job({"task": "export", **request}, keep)

    def download(self, format_name: str) -> Path | None:
        """Returns the present model's export in this format, if it has been made."""
        return self._downloads.get((self.version, format_name))

    def cancel(self) -> None:
        if job := self._job:
            job.cancel()

    def close(self) -> None:
        self.cancel()
        self._exports.cleanup()

    def _keep_download(self, version: str, format_name: str, path: str) -> None:
        self._downloads[version, format_name] = Path(path)

    def _check_idle(self) -> None:
        if self._job and self._job.is_running:
            raise InputError("The page is training or exporting. Wait for that, or cancel it.")

    def _describe(self) -> None:
        """Reads the run's result, if the run has changed."""
        if (version := self.version) == self._description.get("version"):
            return
        self._description = {}
        # Without a readable run, the page offers to train one.
        with contextlib.suppress(InputError):
            if version:
                config, metrics = folder.read_records(self.run_dir)
                record = files.read_json(self.run_dir / _RECORD, ("labels_version",))
                data = folder.read_report_data(self.run_dir, config)
                self._description = {
                    "version": version,
                    "labels_version": record["labels_version"],
                    "headline": TARGETS[metrics["target"]].report.headline(metrics),
                    "advice": more_labels_advice(metrics, data),
                    "alarms": alarms(metrics),
                }


def _check_enough(current: Annotations) -> None:
    counts = collections.Counter(name for label in current.labels.values() for name in label)
    if len(set(current.labels.values())) < 2:
        raise InputError("A model needs examples of at least two classes. Label some more.")
    if rare := [name for name, count in counts.items() if count < _MIN_LABELS_PER_CLASS]:
        raise InputError(
            f"Only one input is labelled as {' or '.join(rare[:10])}. Label at least "
            f"{_MIN_LABELS_PER_CLASS} of each class, or merge or remove the class."
        )
