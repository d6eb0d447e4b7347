"""`label`: a page on this machine, while the inputs are read behind it."""

import logging
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import filelock

from keras_ensembles import files
from keras_ensembles.config.settings import Settings
from keras_ensembles.deploy.serving.extra import check_installed
from keras_ensembles.errors import InputError
from keras_ensembles.runs.labelling.label_file import LabelFile
from keras_ensembles.runs.labelling.session import Session
from keras_ensembles.runs.labelling.zero_shot import ZeroShotClassifier
from keras_ensembles.runs.pool import Pool
from keras_ensembles.storage import folder

_log = logging.getLogger(__name__)


def label(
    inputs: str | os.PathLike[str],
    output: str | os.PathLike[str] = "labels.csv",
    classes: Sequence[str] = (),
    *,
    run_dir: str | os.PathLike[str] | None = None,
    port: int = 8000,
    **settings: Any,
) -> None:
    """Serves the labelling page until it is stopped. A run lends its classes and its encoder."""
    check_installed("label")
    from keras_ensembles.deploy.serving.server import listening, run
    from keras_ensembles.runs.labelling.routes import application

    predictor, path = None, Path(output).expanduser()
    if run_dir is not None:
        predictor = folder.load_predictor(Path(run_dir), folder.read_records(Path(run_dir))[0])
        if predictor.target.kind != "class":
            raise InputError(
                "`label` gives each input one class. For numbers and tags, use `suggest`."
            )
        classes = [*classes, *predictor.target.names]
    files.check_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another `label` is writing {path}. Use its page, or stop it.") from None
    with lock, listening("127.0.0.1", port) as socket:
        pool = Pool(Path(inputs).expanduser(), given := Settings.from_keywords(settings), predictor)
        session, stop = Session(pool, file := LabelFile(path, pool), classes), threading.Event()
        by_names = not (given.backbone or predictor) if given.use_names is None else given.use_names
        if by_names and len(file.classes) < 2 and ZeroShotClassifier.suit(pool, session.classes):
            session.guesser = ZeroShotClassifier(pool, given)
        batches = pool.batches(list(file.by_row()))
        (reader := threading.Thread(target=_read, args=(session, batches, stop))).start()
        try:
            _log.info(
                "Label at http://127.0.0.1:%d. Ctrl-C ends it, and loses nothing.",
                socket.getsockname()[1],
            )
            run(application(session, str(path)), socket)
        finally:
            stop.set()
            reader.join()


def _read(session: Session, batches: list[list[int]], stop: threading.Event) -> None:
    try:
        for rows in (rows for rows in batches if not stop.is_set()):
            session.pool.read(rows)
            session.guess_by_names()
        while session.guesser and not stop.wait(0.2):
            session.guess_by_names()
    except Exception as error:  # The page must say why nothing more comes.
        session.guesser = None
        session.failure = f"Reading the inputs failed: {error}"
        _log.warning(session.failure)
