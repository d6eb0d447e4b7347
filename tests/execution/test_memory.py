"""The default number of workers fits the memory."""

import keras
import pytest
import samples

import keras_ensembles
from keras_ensembles.config import machine
from keras_ensembles.config.recipe import Network
from keras_ensembles.execution.local_workers import local_workers
from keras_ensembles.execution.scheduler import run_tasks
from keras_ensembles.members.networks.architectures import describe
from keras_ensembles.members.networks.memory import step_bytes


class OpenedError(BaseException):
    """Ends a command before it trains, with the number of its workers."""


@pytest.fixture
def laptop(monkeypatch):
    def stop(tasks, store, workers, on_update):
        raise OpenedError(len(workers))

    monkeypatch.setattr(machine, "core_count", lambda: 8)
    monkeypatch.setattr(machine, "memory_bytes", lambda: 16 * 10**9)
    monkeypatch.setattr(machine, "gpu_ids", list)
    for module in ("fitting.members", "study.runner", "execution.timing"):
        monkeypatch.setattr(f"keras_ensembles.{module}.run_tasks", stop)


def test_a_step_holds_every_layers_output_also_inside_a_nested_model():
    def build(shape, classes):
        inner = keras.Sequential([keras.Input(shape), keras.layers.Conv2D(5, 1)])
        inputs = keras.Input(shape)
        pooled = keras.layers.GlobalAveragePooling2D()(inner(inputs))
        return keras.Model(inputs, keras.layers.Dense(classes)(pooled))

    network = Network(describe(build, (8, 8, 3), 2), (8, 8, 3), 2)
    assert step_bytes(network, 10) == 4 * 10 * (8 * 8 * 3 + 8 * 8 * 5 + 5 + 2)


@pytest.mark.parametrize(("side", "count"), [(32, 8), (224, 2)])
def test_train_has_fewer_workers_for_large_feature_maps(laptop, photos, tmp_path, side, count):
    large = {"model": "resnet-8-48", "members": 8, "batch_size": 32, "image_size": side}
    with pytest.raises(OpenedError) as opened:
        keras_ensembles.train(photos, tmp_path, recipe="paper", **large)
    assert opened.value.args == (count,)


def test_table_2d_fits_a_laptop(laptop, cli, tmp_path):
    flags = f"--flagfile={samples.ROOT}/flags/table2d.cfg", "--model=densenet-bc-62-32"
    with pytest.raises(OpenedError) as opened:
        cli("study", *flags, "--samples_per_class=10", f"--run_dir={tmp_path}")
    assert opened.value.args == (3,)


def test_a_studys_timing_trial_fits_a_laptop(laptop, cli, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "keras_ensembles.study.runner.run_tasks", run_tasks
    )  # This reaches the trial.
    row = "--row=1 x resnet-8-48 image_size=224"
    grid = f"--datasets={photos}", "--sizes=4", "--runs=1", f"--run_dir={tmp_path}"
    with pytest.raises(OpenedError) as opened:
        cli("study", "--name=timed", "--plot=time", row, *grid)
    assert opened.value.args == (4,)  # A batch is all 12 images.


def test_a_given_number_of_workers_builds_no_network_to_size_it():
    assert len(local_workers(5, members=20, step_bytes=pytest.fail)) == 5


def test_a_containers_memory_limits_the_workers(tmp_path, monkeypatch):
    (tmp_path / "old").write_text("4000000000\n")
    (tmp_path / "new").write_text("max\n")
    monkeypatch.setattr(machine, "core_count", lambda: 32)
    monkeypatch.setattr(
        machine, "_MEMORY_LIMIT_FILES", [str(tmp_path / x) for x in ("old", "new", "no")]
    )
    assert len(local_workers(None, members=20)) == 2 and len(local_workers(5, members=20)) == 5
