"""`label`: serves the labelling page on this machine, while a thread reads the inputs."""

import contextlib
import logging
import os
import secrets
from collections.abc import Iterator, Sequence
from pathlib import Path

import filelock

from keras_ensembles import files
from keras_ensembles.api.ensemble import load
from keras_ensembles.api.pool import Pool
from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError
from keras_ensembles.web.labelling.identities import Identities
from keras_ensembles.web.labelling.reader import Reader
from keras_ensembles.web.labelling.store import LabelStore
from keras_ensembles.web.labelling.trainer import Trainer
from keras_ensembles.web.labelling.zero_shot import ZeroShotClassifier
from keras_ensembles.web.serving.extra import check_installed
from keras_ensembles.web.serving.handle import ServerHandle

_log = logging.getLogger(__name__)

_HOST = "127.0.0.1"
# The page's own model takes these settings from the run in `run_dir`, unless they are given.
_ENCODER_SETTINGS = ("backbone", "backbone_preprocessing", "text_encoder", "sound_encoder")


def label(
    inputs: str | os.PathLike[str],
    output: str | os.PathLike[str] = "labels.csv",
    classes: Sequence[str] = (),
    *,
    run_dir: str | os.PathLike[str] | None = None,
    port: int = 8000,
    **settings: object,
) -> ServerHandle:
    """Serves the labelling page on the loopback address, until it is interrupted.

    In a notebook, it starts the server in the background and returns at once.

    Args:
        inputs: A folder of images, or a table.
        output: The CSV file of labels. If it exists, labelling continues in it. The page trains
            its model beside it, as in `labels_model`.
        classes: The class names. The page can add more.
        run_dir: A finished run, whose classes and encoders are used. It is not changed.
        port: The port. With 0, any free one is taken.
        **settings: `train`'s settings, for reading the inputs and for the page's model. With
            `target="tags"`, an input may have several classes.

    Returns:
        A handle with the page's `url` and `stop()`.

    Raises:
        InputError: If the `serve` extra is missing, `output` holds something else, or another
            `label` is writing to it.

    Example:

    >>> label("new/", "labels.csv", classes=["cat", "dog"])  # doctest: +SKIP
    """
    check_installed("label")
    from keras_ensembles.web.labelling.routes import application
    from keras_ensembles.web.serving.server import listening_socket, run, server_url

    given, path = Settings.from_keywords(settings), Path(output).expanduser().absolute()
    if not isinstance(inputs, str | os.PathLike):
        raise InputError("`label` continues from files. Pass the path of a folder or of a table.")
    if not all(isinstance(backbone, str) for backbone in given.backbone):
        raise InputError("The page trains in another process. Pass the model as a .keras file.")
    classes = [classes] if isinstance(classes, str) else list(classes)
    predictor, target = None, given.target
    if run_dir is not None:
        ensemble = load(run_dir)
        predictor, stored = ensemble._run.predictor, vars(ensemble._run.config.settings)
        classes += ensemble.class_names
        target = target or (None if predictor.target.kind == "class" else predictor.target.kind)
        settings = {name: stored[name] for name in _ENCODER_SETTINGS if stored.get(name)} | settings
    if target == "number":
        raise InputError("`label` gives inputs classes. For a regression target, use `suggest`.")

    with contextlib.ExitStack() as resources:
        resources.enter_context(_locked(path))
        socket = resources.enter_context(listening_socket(_HOST, port))
        pool = Pool(Path(inputs).expanduser().absolute(), given, predictor)
        identities = Identities(pool, path.parent)
        store = LabelStore(path, identities, classes)
        if target:
            _set_multi_label(store, target == "tags")
        use_names = given.use_names
        if use_names is None:
            use_names = not (given.backbone or predictor)
        reader = Reader(pool, ZeroShotClassifier(pool, given) if use_names else None)
        labelled = [identities.ids[key] for key in store.read().labels if key in identities.ids]
        resources.enter_context(reader.running([identities.rows[x] for x in labelled]))
        trainer = resources.enter_context(contextlib.closing(Trainer(store, settings)))
        url = server_url(_HOST, socket)
        _log.info("Label at %s. Ctrl-C ends it, and loses nothing.", url)
        return run(application(store, reader, trainer), socket, resources, url)


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    files.check_writable(path.parent)
    path.parent.mkdir(parents=True, exist_ok=True)
    # In a notebook, it is the server's thread that releases the lock.
    lock = filelock.FileLock(path.with_name(f".{path.name}.lock"), timeout=0, thread_local=False)
    try:
        held = lock.acquire()
    except filelock.Timeout:
        raise InputError(f"Another `label` is writing {path}. Use its page, or stop it.") from None
    with held:
        yield


def _set_multi_label(store: LabelStore, multi_label: bool) -> None:
    if store.read().multi_label != multi_label:
        text = f"Allowed {'several classes' if multi_label else 'only one class'} for an input"
        store.apply(secrets.token_hex(8), text, lambda x: x.with_multi_label(multi_label))
