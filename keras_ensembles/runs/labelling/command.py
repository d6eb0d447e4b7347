"""`label`: serves the labelling page on this machine, while a thread reads the inputs."""

import contextlib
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

_POLL_SECONDS = 0.2


def label(
    inputs: str | os.PathLike[str],
    output: str | os.PathLike[str] = "labels.csv",
    classes: Sequence[str] = (),
    *,
    run_dir: str | os.PathLike[str] | None = None,
    port: int = 8000,
    **settings: Any,
) -> None:
    """Serves the labelling page on the loopback address, until it is interrupted.

    Args:
        inputs: A folder of images, or a table.
        output: The CSV file of labels. If it exists, labelling continues in it.
        classes: The class names. The page can add more.
        run_dir: A finished run, whose classes and encoders are used.
        port: The port. With 0, any free one is taken.
        **settings: `train`'s settings for reading and encoding the inputs, and `use_names`.

    Raises:
        InputError: If the `serve` extra is missing, `output` holds something else, or another
            `label` is writing to it.

    Example:

    >>> label("new/", "labels.csv", classes=["cat", "dog"])  # doctest: +SKIP
    """
    check_installed("label")
    from keras_ensembles.deploy.serving.server import listening_socket, run
    from keras_ensembles.runs.labelling.routes import application

    predictor, path = None, Path(output).expanduser()
    if run_dir is not None:
        predictor = folder.load_predictor(Path(run_dir), folder.read_records(Path(run_dir))[0])
        if predictor.target.kind != "class":
            raise InputError(
                "`label` gives each input one class. For regression and multi-label targets, use "
                "`suggest`."
            )
        classes = [*classes, *predictor.target.names]
    files.check_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0).acquire()
    except filelock.Timeout:
        raise InputError(f"Another `label` is writing {path}. Use its page, or stop it.") from None

    with lock, listening_socket("127.0.0.1", port) as socket:
        given = Settings.from_keywords(settings)
        pool = Pool(Path(inputs).expanduser(), given, predictor)
        file = LabelFile(path, pool)
        session = Session(pool, file, classes)
        use_names = (
            not (given.backbone or predictor) if given.use_names is None else given.use_names
        )
        if (
            use_names
            and len(file.classes) < 2
            and ZeroShotClassifier.applies(pool, session.classes)
        ):
            session.zero_shot = ZeroShotClassifier(pool, given)
        stop, batches = threading.Event(), pool.batches(first=list(file.by_row()))
        reader = threading.Thread(target=_read_pool, args=(session, batches, stop))
        reader.start()
        try:
            port = socket.getsockname()[1]
            _log.info("Label at http://127.0.0.1:%d. Ctrl-C ends it, and loses nothing.", port)
            run(application(session, str(path)), socket, contextlib.ExitStack(), "")
        finally:
            stop.set()
            reader.join()


def _read_pool(session: Session, batches: list[list[int]], stop: threading.Event) -> None:
    try:
        for batch in (batch for batch in batches if not stop.is_set()):
            session.pool.read(batch)
            session.update_zero_shot_guesses()
        while session.zero_shot and not stop.wait(_POLL_SECONDS):
            session.update_zero_shot_guesses()
    except Exception as error:  # The page must say why nothing more comes.
        session.zero_shot = None
        session.failure = f"Reading the inputs failed: {error}"
        _log.warning(session.failure)
