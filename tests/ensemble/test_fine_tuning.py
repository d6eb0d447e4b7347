"""`--fine_tune`, and the callbacks that watch it."""

import dataclasses

import keras
import numpy as np
import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.execution import scheduler
from keras_ensembles.execution.store import MemberStore
from keras_ensembles.members.member import TrainRequest

EPOCHS = 6


@pytest.fixture(scope="module")
def settings():
    convolution = keras.layers.Conv2D(8, 5, 2, activation="relu")
    normalization = keras.layers.BatchNormalization()
    parts = [keras.Input((16, 16, 3)), keras.layers.Rescaling(1 / 255), convolution, normalization]
    return {"backbone": keras.Sequential(parts), "fine_tune": True, "folds": 2, "epochs": EPOCHS}


@pytest.fixture(scope="module")
def tuned(photos, settings, tmp_path_factory):
    folder = tmp_path_factory.mktemp("tuned")
    callbacks = [keras.callbacks.CSVLogger(folder / "log.csv")]
    keras_ensembles.train(photos, folder, callbacks=callbacks, workers=0, **settings)
    return folder


def test_copies_are_trained_and_weighted_beside_the_probes(tuned, settings, tmp_path):
    ensemble = keras_ensembles.load(tuned)
    networks, *probes = ensemble.metrics["member_kinds"]
    assert (networks["kind"], networks["members"]) == ("networks", 2) and probes
    assert networks["cross_fitted_accuracy"] is not None
    assert sum(x["weight"] for x in (networks, *probes)) == pytest.approx(1)

    start = settings["backbone"].get_weights()[0]
    kernels = [next(w for w in x.get_weights() if w.ndim == 4) for x in ensemble.members[:2]]
    assert not np.array_equal(*kernels)
    assert all(0 < np.abs(x - start).max() < 0.2 * np.abs(start).max() for x in kernels)
    losses = ensemble.history.groupby("member")["loss"]
    assert (losses.last() < losses.first()).all()
    samples.check_export(ensemble, samples.pictures(1)[0], tmp_path)


def test_a_stopped_run_resumes_to_the_same_members(tuned, photos, settings, tmp_path, monkeypatch):
    save, resumed_from = MemberStore.save, []

    def stop_in_the_second_member(store, job, state):
        save(store, job, state)
        if job.index == 1 and len(state.history) == 3:
            raise OSError("stopped")

    def eager_request(job, checkpoint):
        resumed_from.append(checkpoint and len(checkpoint.history))
        return dataclasses.replace(TrainRequest(job, checkpoint), checkpoint_seconds=0)

    monkeypatch.setattr(scheduler, "TrainRequest", eager_request)
    with monkeypatch.context() as patch, pytest.raises(OSError, match="stopped"):
        patch.setattr(MemberStore, "save", stop_in_the_second_member)
        keras_ensembles.train(photos, tmp_path, workers=0, **settings)

    seen = []
    watcher = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: seen.append((logs["member"], epoch))
    )
    again = settings | {"fine_tune": None}
    resumed = keras_ensembles.train(photos, tmp_path, callbacks=[watcher], workers=0, **again)
    assert resumed_from[:3] == [None, None, 3]
    pd.testing.assert_frame_equal(resumed.history, keras_ensembles.load(tuned).history, atol=1e-5)
    assert seen == [(member, epoch) for member in (0, 1) for epoch in range(EPOCHS)]


def test_the_csv_log_is_the_history(tuned):
    history = keras_ensembles.load(tuned).history
    assert list(history) == ["member", "epoch", "loss", "accuracy"] and len(history) == 2 * EPOCHS
    pd.testing.assert_frame_equal(pd.read_csv(tuned / "log.csv")[list(history)], history)


def test_tensorboard_gets_a_curve_for_each_member(tmp_path):
    loader = pytest.importorskip("tensorboard.backend.event_processing.event_accumulator")
    from keras_ensembles.fitting.callbacks import epoch_reporter

    with epoch_reporter([keras.callbacks.TensorBoard(tmp_path)], 2, 3, True) as report:
        for member, epochs in ((1, 2), (0, 3), (1, 3)):
            report(member, np.full((epochs, 2), member / 2))
    for member in (0, 1):
        events = loader.EventAccumulator(str(tmp_path / f"member_{member}/train")).Reload()
        assert [event.step for event in events.Tensors("epoch_loss")] == [0, 1, 2]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"callbacks": [keras.callbacks.EarlyStopping()]}, "Set `epochs`"),
        ({"callbacks": [print]}, "instances of keras.callbacks.Callback"),
        ({"model": "resnet-8-16"}, "does not go with --model"),
        ({"max_size": "30MB"}, "does not go with --max_size"),
        ({"recipe": "tuned"}, "is for --recipe=pretrained"),
    ],
)
def test_what_cannot_work_is_refused(changes, message, photos, tmp_path):
    with pytest.raises(InputError, match=samples.as_keywords(message)):
        keras_ensembles.train(photos, tmp_path / "run", fine_tune=True, **changes)
    assert not (tmp_path / "run").exists()
