import gc
import os
import secrets
import shutil
import socket
import warnings
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import settings

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
# Two test processes share two cores, and idle threads would spin.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", TF_NUM_INTRAOP_THREADS="1")
# Ray reads these on import. Without the second, it swaps 127.0.0.1 for the machine's address.
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_AUTH_TOKEN"] = secrets.token_hex()  # Or Ray would write one to the home folder.

import made_up_weights
import samples

import keras_ensembles
from keras_ensembles.cli.main import run
from keras_ensembles.config import machine
from keras_ensembles.execution.worker import answer

os.environ.update(machine.kernel_environment())
gc.set_threshold(100_000)  # Among TensorFlow's many objects, frequent collections are slow.
settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ["KERAS_ENSEMBLES_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session", autouse=True)
def small_forest():
    """In this process. The real one takes longer than a small run does."""
    from keras_ensembles.fitting import baseline

    baseline._TREES, baseline._FEWER_TREES = 20, 10
    baseline.LocalWorker = lambda *args, **keywords: SimpleNamespace(ask=answer, close=lambda: None)


@pytest.fixture(scope="session", autouse=True)
def blank_plots():
    """Every report's plots are drawn, but only tests with `real_plots` pay for their pixels."""
    from keras_ensembles.report import plots

    def render_blank(*arguments, **keywords):
        plots.figure(*arguments, **keywords)
        return np.zeros((2, 2, 3), np.uint8)

    real_render, plots.render = plots.render, render_blank
    return real_render


@pytest.fixture
def real_plots(blank_plots, monkeypatch):
    monkeypatch.setattr("keras_ensembles.report.plots.render", blank_plots)


@pytest.fixture(autouse=True)
def offline(monkeypatch, request, backbones, sentence_encoder, zero_shot_checkpoint, sound_encoder):
    """The defaults for images, text and sounds get made-up weights."""
    if request.node.get_closest_marker("downloads"):
        return
    default = "keras_ensembles.encoders.backbones.loading.DEFAULT_BACKBONES"
    monkeypatch.setattr(default, [str(backbones[1])])
    monkeypatch.setattr(default.replace("BACKBONES", "LARGE_BACKBONE"), str(zero_shot_checkpoint))
    monkeypatch.setattr(default.replace("DEFAULT", "FAST"), {str(backbones[0]): 32})
    monkeypatch.setattr(default.replace("BACKBONES", "ANOMALY_BACKBONE"), str(backbones[2]))
    default = "keras_ensembles.encoders.text.encoder.DEFAULT_ENCODER"
    monkeypatch.setattr(default, str(sentence_encoder))
    default = "keras_ensembles.encoders.recordings.sounds.DEFAULT_ENCODER"
    monkeypatch.setattr(default, str(sound_encoder))
    connect = socket.socket.connect

    def loopback_only(self, address):
        if isinstance(address, tuple) and address[0] not in ("127.0.0.1", "::1", "localhost"):
            raise OSError(f"Tests are offline: {address}")
        return connect(self, address)

    monkeypatch.setattr(socket.socket, "connect", loopback_only)


@pytest.fixture
def no_augmented_duplicates(monkeypatch):
    """Generated bars and rings are alike enough to be taken for shifted copies."""
    none = np.empty((0, 2), int)
    monkeypatch.setattr("keras_ensembles.data.inputs.image.augmented_duplicates", lambda *_: none)


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and returns its status, output and errors."""

    def call(*arguments):
        capsys.readouterr()
        with warnings.catch_warnings(action="ignore"):
            status = run([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """Returns a function that fills a folder once, for all of pytest-xdist's processes."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def fill_once(name, fill):
        folder, done = root / name, root / f"{name}.done"
        with FileLock(root / f"{name}.lock"):
            if not done.exists():
                folder.mkdir(exist_ok=True)
                fill(folder)
                done.touch()
        return folder

    return fill_once


@pytest.fixture(scope="session")
def shared_run(shared_folder):
    """Each process gets its own copy of a run, since tests write reports into it."""

    def own_copy(name, train):
        folder = shared_folder(name, train)
        return shutil.copytree(folder, folder.with_suffix(f".{os.getpid()}"))

    return own_copy


@pytest.fixture(scope="session")
def photos(shared_folder):
    return shared_folder("photos", samples.write_class_folders)


@pytest.fixture(scope="session")
def image_run(shared_run, photos):
    """A cross-validated run of the tuned recipe. Tests that change it take a copy."""
    settings = {"model": ("compact-7-4", "edges-7-4"), "members": 4, "folds": 2, "epochs": 160}
    return shared_run("image_run", partial(keras_ensembles.train, photos, workers=0, **settings))


@pytest.fixture(scope="session")
def table_file(shared_folder):
    name = "plants.csv"
    return shared_folder("table", lambda x: samples.plants().to_csv(x / name, index=False)) / name


@pytest.fixture(scope="session")
def table_run(shared_run, table_file):
    return shared_run("table_run", partial(keras_ensembles.train, table_file))


@pytest.fixture(scope="session")
def backbones(shared_folder):
    families = made_up_weights.mobilenet_v3, made_up_weights.convnext, made_up_weights.dinov2
    return [shared_folder(x.__name__, partial(made_up_weights.write, family=x)) for x in families]


@pytest.fixture(scope="session")
def zero_shot_checkpoint(tmp_path_factory):
    return made_up_weights.write_zero_shot_backbone(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def sentence_encoder(tmp_path_factory):
    return made_up_weights.write_sentence_encoder(tmp_path_factory.mktemp("weights"))


@pytest.fixture(scope="session")
def sound_encoder(tmp_path_factory):
    return made_up_weights.write(tmp_path_factory.mktemp("weights"), made_up_weights.whisper)


@pytest.fixture(scope="session")
def pretrained_run(shared_run, photos, backbones):
    train = partial(keras_ensembles.train, photos, backbone=backbones, image_size=32)
    return shared_run("pretrained_run", train)


@pytest.fixture(scope="session")
def exported(shared_folder):
    """Returns a function that exports one of these runs, once for each format."""

    def path_of(run_dir, format):
        def export(folder):
            keras_ensembles.load(run_dir).export(
                folder / "model", format, coverage=0.95, label=True
            )

        return shared_folder(f"{run_dir.stem}-{format}", export) / "model"

    return path_of


@pytest.fixture(scope="session")
def kernel_run(shared_run):
    """With gaps in its text, and class names that look like markup."""
    table = samples.plants().replace(
        dict(zip(("007", "None", "fern"), samples.CLASS_NAMES, strict=True))
    )
    table.loc[::7, "soil"] = ""
    train = partial(keras_ensembles.train, table, members=2, folds=2, epochs=50)
    return shared_run("kernel_run", train)


@pytest.fixture
def browser(open_browser):
    """The one browser of this process, at a desktop's size."""
    open_browser.execute_cdp_cmd("Emulation.clearDeviceMetricsOverride", {})
    open_browser.set_window_size(1000, 800)
    return open_browser


@pytest.fixture(scope="session")
def open_browser():
    if not (driver := shutil.which("chromedriver")):
        pytest.skip("needs chromedriver")
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or ""
    quiet = "background-networking", "component-update", "sync", "quic", "gpu"
    for argument in ("--headless", "--no-first-run", *(f"--disable-{name}" for name in quiet)):
        options.add_argument(argument)
    for argument in ("--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"):
        options.add_argument(argument)
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened
