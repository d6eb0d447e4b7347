"""Holds the run that is in service, moves to another, and records what each predicts."""

import dataclasses
import datetime
import functools
import secrets
import threading
from collections.abc import Callable, Sequence
from pathlib import Path

from keras_ensembles.aliases import JsonObject
from keras_ensembles.data.formatting import listed
from keras_ensembles.engine.libraries import array_defaults
from keras_ensembles.errors import InputError, get_logger
from keras_ensembles.monitoring.log_file import PredictionLog
from keras_ensembles.monitoring.observations import OBSERVED_COLUMNS, observed_columns
from keras_ensembles.storage.run import Run
from keras_ensembles.targets.rules import RuleOptions
from keras_ensembles.web.serving.metrics import ServerMetrics
from keras_ensembles.web.serving.responses import PredictionsFactory

_log = get_logger(__name__)

_CACHED_OPTIONS = 32  # The server keeps the thresholds of this many sets of options.
_QUOTING_COLUMNS = ("error", "note")  # These may quote an input's cells.


@dataclasses.dataclass(frozen=True, eq=False)
class Served:
    """A run that is ready to predict. A request keeps the one that it started with."""

    run: Run
    predictions: PredictionsFactory


class Service:
    """The state that outlasts a switch to another run.

    Attributes:
        current: The run that new requests get.
        metrics: The counters of `/metrics`.
    """

    def __init__(
        self,
        run: Run,
        rules: RuleOptions = RuleOptions(),  # noqa: B008
        log: PredictionLog | None = None,
        log_inputs: bool = False,
        quantize: bool = False,
    ) -> None:
        if quantize and log:
            raise InputError(
                "`monitor` would take the rounding of --quantize for drift. Leave out --quantize "
                "or --log."
            )
        self._rules, self._log, self._log_inputs = rules, log, log_inputs
        self._quantize = quantize
        self._run_dir, self._switching = run.directory, threading.Lock()
        self.metrics = ServerMetrics()
        self._use(self._prepared(run))

    def warm_up(self) -> None:
        """Loads the graphs, so that the first request does not wait for that."""
        _warm_up(self.current.run)

    def switch(self, run_dir: Path | None = None) -> None:
        """Loads a run beside the current one, and then gives it all new requests.

        By default it is the run that is now in the server's folder. If it cannot take over, this
        raises an InputError and changes nothing.
        """
        with self._switching, array_defaults():
            run_dir = run_dir.absolute() if run_dir else self._run_dir
            try:
                run = Run.open(run_dir.resolve())
                _check_compatible(self.current.run, run)
                served = self._prepared(run)
                _warm_up(served.run)
            except Exception as error:  # Whatever is wrong with the new run, the old one stays.
                self.metrics.switches.labels("failed").inc()
                version = self.current.run.config.version
                raise InputError(f"Version {version} stays in service. {error}") from error
            self._run_dir = run_dir
            self._use(served)
            self.metrics.switches.labels("done").inc()
            _log.info("Now serving version %s, from %s.", run.config.version, run.directory)

    def record(
        self, run: Run, predictions: list[JsonObject], inputs: Callable[[], Sequence[JsonObject]]
    ) -> list[JsonObject]:
        """Counts and logs predictions, and returns them as the client gets them."""
        self.metrics.count(run.config.version, predictions)
        if self._log is None:
            return predictions
        time = datetime.datetime.now(datetime.UTC).isoformat(timespec="milliseconds")
        shared = {"time": time, "version": run.config.version, "parent": run.config.parent}
        raw = inputs() if self._log_inputs else [None] * len(predictions)
        records, returned = [], []
        for row, cells in zip(predictions, raw, strict=True):
            # The letter keeps a spreadsheet from reading an ID as a number.
            key = {"id": f"p{secrets.token_hex(8)}"}
            returned.append({k: x for k, x in row.items() if k not in OBSERVED_COLUMNS} | key)
            record = key | shared | {"input": row["input"], "readable": not row["error"]}
            if not row["error"]:
                record |= {k: x for k, x in row.items() if k not in _QUOTING_COLUMNS}
                record |= {"inputs": cells} if cells else {}
            records.append(record)
        self.metrics.lost_records.inc(self._log.append(records))
        return returned

    def _prepared(self, run: Run) -> Served:
        run = run.quantized if self._quantize else run
        observe = functools.partial(observed_columns, run.predictor) if self._log else None
        tables = functools.partial(
            run.prediction_tables, defaults=run.rules(self._rules), more_columns=observe
        )
        return Served(run, functools.lru_cache(_CACHED_OPTIONS)(tables))

    def _use(self, served: Served) -> None:
        self.current = served
        self.metrics.model.info(served.run.config.lineage)


def _warm_up(run: Run) -> None:
    run.predictor.start()
    run.predictor.predict_inputs(run.predictor.preprocessor.synthetic_inputs()[0][:1])


def _check_compatible(old: Run, new: Run) -> None:
    """Refuses a run that would fail the requests which clients send now."""
    if (kind := new.config.target.kind) != old.config.target.kind:
        raise InputError(f"The new run's target is {kind}. Start another server for it.")
    schemas = old.config.schema, new.config.schema
    if schemas[0].lone_file_kind and schemas[0].lone_file_kind == schemas[1].lone_file_kind:
        return
    before, after = ({(x.name, x.kind) for x in schema.columns} for schema in schemas)
    if after - before or schemas[1].lone_file_kind:
        raise InputError(
            f"The new run takes other inputs: {listed(schemas[1].names())}. Start another server "
            "for it."
        )
