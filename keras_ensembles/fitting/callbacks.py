"""Shows the networks' epochs to Keras callbacks, in the calling process while workers train."""

import contextlib
import logging
import os
from collections.abc import Callable, Iterator, Sequence

import keras
import numpy as np

from keras_ensembles.errors import InputError

_log = logging.getLogger(__name__)

# These need the model or its optimizer, which live in a worker. Each has what to do instead.
_UNSUPPORTED = {
    "EarlyStopping": "Set `epochs` or `time_limit`.",
    "ReduceLROnPlateau": "Set `learning_rate` and `rate_schedule`.",
    "LearningRateScheduler": "Set `learning_rate` and `rate_schedule`.",
    "ModelCheckpoint": "The run folder already keeps every member.",
    "BackupAndRestore": "The same call already resumes a run.",
    "SwapEMAWeights": "Leave it out.",
}
# It takes a member's number and its loss and accuracy in every epoch so far.
HistoryCallback = Callable[[int, np.ndarray], None]


def checked_callbacks(callbacks: object) -> list[keras.callbacks.Callback]:
    """Returns the callbacks as a list, or raises an InputError for one that could not work."""
    given = [x for x in keras.tree.flatten(callbacks) if x is not None]
    for callback in given:
        if not isinstance(callback, keras.callbacks.Callback):
            raise InputError(
                f"`callbacks` holds instances of keras.callbacks.Callback. Received: {callback!r}."
            )
        for name, advice in _UNSUPPORTED.items():
            if isinstance(callback, getattr(keras.callbacks, name)):
                raise InputError(
                    f"Callbacks watch the members' epochs, and {name} would have to act on a "
                    f"member. {advice}"
                )
    return given


@contextlib.contextmanager
def epoch_reporter(
    callbacks: Sequence[keras.callbacks.Callback], members: int, epochs: int, has_accuracy: bool
) -> Iterator[HistoryCallback]:
    """Begins and ends training for the callbacks, and yields a function that reports epochs.

    Each epoch is reported once, however often the function is given it.
    """
    if callbacks and not members:
        _log.warning(
            "The callbacks see nothing, since this run has only probes, which have no epochs. "
            "Pass fine_tune=True or members to train networks."
        )
    if not (callbacks and members):
        yield lambda member, history: None
        return

    model = keras.Model(name="ensemble")  # Callbacks expect a model, and this one is empty.
    model.optimizer, model.stop_training = None, False
    reported: dict[int, int] = {}
    boards = [x for x in callbacks if isinstance(x, keras.callbacks.TensorBoard)]
    shared = [x for x in callbacks if x not in boards]
    own_boards: dict[int, list[keras.callbacks.Callback]] = {}

    with contextlib.ExitStack() as running:

        def begin(callback: keras.callbacks.Callback) -> keras.callbacks.Callback:
            callback.set_model(model)
            callback.set_params({"epochs": epochs, "steps": None, "verbose": 0, "members": members})
            callback.on_train_begin({})
            running.callback(callback.on_train_end, {})
            return callback

        def report(member: int, history: np.ndarray) -> None:
            if member not in own_boards:
                own_boards[member] = [begin(_board_of(x, member)) for x in boards]
            for epoch in range(reported.get(member, 0), len(history)):
                reported[member], (loss, accuracy) = epoch + 1, history[epoch].tolist()
                metrics = {"loss": loss} | ({"accuracy": accuracy} if has_accuracy else {})
                for callback in own_boards[member]:
                    callback.on_epoch_end(epoch, dict(metrics))
                for callback in shared:
                    callback.on_epoch_begin(epoch, {"member": member})
                    callback.on_epoch_end(epoch, metrics | {"member": member})

        for callback in shared:
            begin(callback)
        yield report
    if model.stop_training:
        _log.warning("A callback asked to stop, which has no effect. Set `epochs` instead.")


def _board_of(board: keras.callbacks.TensorBoard, member: int) -> keras.callbacks.TensorBoard:
    """Each member writes to a folder of its own, so that TensorBoard draws a curve for each."""
    folder = os.path.join(board.log_dir, f"member_{member}")
    return keras.callbacks.TensorBoard(folder, write_graph=False)
