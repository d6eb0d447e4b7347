"""Runs one request in a worker process, follows its progress, and can cancel it."""

import contextlib
import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable

import psutil

from keras_ensembles.aliases import JsonObject
from keras_ensembles.errors import InputError
from keras_ensembles.web.labelling.worker import kill_tree

_log = logging.getLogger(__name__)

_PROGRAM = "from keras_ensembles.web.labelling.worker import main; main()"
_MAX_WARNINGS = 10
_LOST = "The process ended without a result. The machine may have run out of memory."


class Job:
    """A task of `worker.py`. `on_result` gets its result, before the job counts as done."""

    def __init__(self, request: JsonObject, on_result: Callable[[str], None]) -> None:
        self._on_result, self._is_cancelled = on_result, False
        self._state: JsonObject = {
            "task": request["task"],
            "status": "running",
            "fraction": None,
            "text": "Starting",
            "warnings": [],
        }
        try:
            line = json.dumps(request, default=os.fspath) + "\n"
        except TypeError:
            raise InputError(
                "The page's settings can only be names, numbers and paths. For any other, call "
                "`train` on the label file."
            ) from None
        path = os.pathsep.join(os.path.abspath(entry) for entry in sys.path)
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", _PROGRAM],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": path},
            encoding="ascii",
        )
        self._handle = psutil.Process(self._process.pid)
        self._thread = threading.Thread(target=self._follow, args=(line,), daemon=True)
        self._thread.start()

    @property
    def state(self) -> JsonObject:
        """The progress. Its `status` is `running`, `done`, `failed` or `cancelled`."""
        return dict(self._state)

    @property
    def is_running(self) -> bool:
        return bool(self._state["status"] == "running")

    def cancel(self) -> None:
        """Ends the process. Both tasks replace their files atomically, so this damages none."""
        self._is_cancelled = True
        kill_tree(self._handle)
        self._thread.join()

    def _follow(self, request: str) -> None:
        ending = {"status": "failed", "text": _LOST}
        with contextlib.suppress(BrokenPipeError, ValueError), self._process as process:
            assert process.stdin and process.stdout
            process.stdin.write(request)
            process.stdin.flush()
            for event in map(json.loads, process.stdout):
                if "warning" in event:
                    warnings = [*self._state["warnings"], event["warning"]]
                    self._state |= {"warnings": warnings[:_MAX_WARNINGS]}
                elif "fraction" in event:
                    self._state |= event
                else:
                    ending = self._ending(event)
                    break
        if self._is_cancelled and ending["status"] != "done":
            ending = {"status": "cancelled", "text": ""}
        self._state |= ending

    def _ending(self, event: dict[str, str]) -> dict[str, str]:
        if "error" in event:
            _log.warning("%s", event.get("traceback", event["error"]))
            return {"status": "failed", "text": event["error"]}
        try:
            self._on_result(event["result"])
        except OSError as error:
            return {"status": "failed", "text": str(error)}
        return {"status": "done", "text": ""}
