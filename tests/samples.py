"""Small generated data that a network can learn in seconds."""

import contextlib
import io
import json
import os
import re
import socket
import threading
from pathlib import Path

import httpx
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import keras_ensembles

ROOT = Path(__file__).parent.parent
CLASS_NAMES = ("<i>checks & co", "=bars", "rings é")


def picture(label, seed, size=(16, 16)):
    """Checks, bars or rings in random colours."""
    random = np.random.default_rng([label, seed])
    y, x = np.mgrid[0 : 1 : size[0] * 1j, 0 : 1 : size[1] * 1j] + random.uniform(
        -0.2, 0.2, (2, 1, 1)
    )
    waves = np.sin(16 * x) * np.sin(16 * y), np.sin(16 * y), np.cos(9 * np.hypot(x - 0.5, y - 0.5))
    pixels = random.uniform(90, 160, 3) + waves[label][..., None] * random.uniform(50, 80, 3)
    return np.clip(pixels + random.normal(0, 6, pixels.shape), 0, 255).astype(np.uint8)


def pictures(per_class, first_seed=0, size=(16, 16)):
    labels = np.arange(3 * per_class) % 3
    images = [picture(label, first_seed + row, size) for row, label in enumerate(labels)]
    return np.stack(images), labels


def waves(size):
    """Returns an image whose channels differ, and which no flip or rotation leaves unchanged."""
    y, x = np.mgrid[:size, :size] / size
    channels = np.sin(19 * x + 7 * y * y), np.cos(31 * x * y), 2 * x * x - y / 2 - 0.5
    return np.clip(128 + 100 * np.stack(channels, axis=-1), 0, 255).astype(np.uint8)


def write_class_folders(root, per_class=12, first_seed=0, size=(16, 16), names=CLASS_NAMES):
    for row, (image, label) in enumerate(zip(*pictures(per_class, first_seed, size), strict=True)):
        folder = root / names[label].replace("<", "<" if os.name == "posix" else "(")
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{row:03}.png")
    return root


def write_npz(path, per_class=4):
    (x_train, y_train), (x_test, y_test) = pictures(per_class), pictures(4, first_seed=1000)
    np.savez(path, x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    return path


def plants(rows=90, seed=0):
    """Numbers, a category and missing values, under labels that a careless reader would change."""
    random = np.random.default_rng(seed)
    kind = np.arange(rows) % 3
    table = pd.DataFrame(
        {
            "Height (cm)": np.round(1200 + 150 * kind + random.normal(0, 30, rows), 2),
            "width": np.round(random.normal(kind % 2, 0.3, rows), 3),
            "soil": np.where(kind == 2, "clay", random.choice(["sand", "peat, wet"], rows)),
            "label": np.array(["007", "None", "fern"])[kind],
        }
    )
    table.loc[::11, "width"] = np.nan
    return table


def real_data(name):
    folder = os.environ.get("KERAS_ENSEMBLES_TEST_DATA")
    if not folder or not Path(folder, name).exists():
        pytest.skip(f"KERAS_ENSEMBLES_TEST_DATA does not hold {name}")
    return Path(folder, name)


def stored_weights(run_dir):
    """Every finished member's arrays, by store key."""
    found = {}
    for path in Path(run_dir, "members").glob("*.npz"):
        if "." not in path.stem:
            with np.load(path) as stored:
                found[path.stem] = [stored[k].tobytes() for k in stored if k.startswith("array")]
    return found


def run_export(ensemble, inputs, path, format, signature="serving_default"):
    """Loads the export at `path`, and returns its outputs for the inputs of `predict`."""
    from keras_ensembles.exports.formats import FORMATS
    from keras_ensembles.exports.graph import ExportGraph, Options

    (chunk,) = ensemble._run.chunks(inputs, (), {})
    graph = ExportGraph(ensemble._run.predictor, Options(), FORMATS[format].IS_PORTABLE)
    return FORMATS[format].load(path)[signature](**graph.feed(chunk.rows, signature))


def image_job(architecture, examples, recipe, mean=(0.5, 0.5, 0.5)):
    """Returns the job of a network on the images of `examples`, for three classes."""
    from keras_ensembles.config.blocks import FeatureBlock
    from keras_ensembles.members.member import MemberJob
    from keras_ensembles.members.networks.network_member import NetworkMember

    member = NetworkMember((FeatureBlock("inputs", examples.shape, mean=mean),), architecture)
    return MemberJob(member, 3, examples, recipe, "float32", 0, 0)


def blocks(*widths):
    """Returns feature blocks of these widths."""
    from keras_ensembles.config.blocks import FeatureBlock

    return tuple(FeatureBlock(f"block {index}", (width,)) for index, width in enumerate(widths))


def check_export(ensemble, inputs, folder, format="saved_model"):
    """The export, loaded afresh, gives `predict`'s labels and confidence for these inputs."""
    ensemble.export(folder / "exported", format)
    found = run_export(ensemble, inputs, folder / "exported", format)
    expected = ensemble.predict(inputs)
    assert (
        np.array(ensemble.class_names)[found["label_index"]].tolist() == expected["label"].tolist()
    )
    np.testing.assert_allclose(found["confidence"], expected["confidence"], atol=0.01)


@contextlib.contextmanager
def served(run_dir, log=None, log_inputs=False, **options):
    """A real server on 127.0.0.1. Gives a client of it, and the run."""
    uvicorn, _ = pytest.importorskip("uvicorn"), pytest.importorskip("fastapi")
    from keras_ensembles.web.serving import routes
    from keras_ensembles.web.serving.service import Service

    ensemble = keras_ensembles.load(run_dir)
    app = routes.application(Service(ensemble._run, log=log, log_inputs=log_inputs), **options)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, log_level="warning"))
    with socket.create_server(("127.0.0.1", 0)) as listening:
        address = f"http://127.0.0.1:{listening.getsockname()[1]}"
        (thread := threading.Thread(target=server.run, args=([listening],))).start()
        try:
            with httpx.Client(base_url=address, timeout=60, trust_env=False) as client:
                yield client, ensemble
        finally:
            server.should_exit = True
            thread.join()


def houses(rows, seed):
    """Prices that are skewed, and less sure as they rise."""
    random = np.random.default_rng(seed)
    area, town = (
        np.exp(random.normal(4.6, 0.45, rows)),
        random.choice(["Ayr", "Bath", "Cork"], rows),
    )
    price = 2000 * area * np.where(town == "Bath", 1.8, 1) * np.exp(random.normal(0, 0.2, rows))
    age = random.integers(0, 90, rows)
    return pd.DataFrame({"area": area.round(1), "age": age, "town": town, "price": price.round()})


def messages(rows, seed):
    """The class of a row is its number modulo 3, and one word tells it."""
    random, others = np.random.default_rng(seed), "my the please today again why is a not very"
    words = (
        random.permutation([("card", "rain", "room")[row % 3], *random.choice(others.split(), 5)])
        for row in range(rows)
    )
    return [" ".join(own) for own in words]


def file_of(pixels, format="PNG"):
    Image.fromarray(pixels).save(content := io.BytesIO(), format)
    return content.getvalue()


def tile(seed, defect=None, size=112):
    """A striped surface. Returns it, and where its small `spot` or `scratch` is, from 0 to 1."""
    random = np.random.default_rng([seed, size])
    y, x = np.mgrid[:size, :size] / size
    brightness = random.uniform(90, 160) + 40 * np.sin(random.uniform(4, 9) * (x + y) + seed)
    pixels = brightness[..., None] + random.normal(0, 4, (size, size, 3))
    place = random.uniform(0.2, 0.8, 2)
    if defect:
        is_inside = np.maximum(np.abs(y - place[0]), np.abs(x - place[1])) < 0.045
        pixels[is_inside] = (250, 20, 20) if defect == "spot" else (10, 40, 250)
    return np.clip(pixels, 0, 255).astype(np.uint8), place


def write_tiles(root, counts, first_seed=0, size=112):
    """`counts` maps each class to its number of images. `spot` and `scratch` are defects."""
    seeds = iter(range(first_seed, first_seed + 10_000))
    for name, count in counts.items():
        (root / name).mkdir(parents=True)
        for seed in (next(seeds) for _ in range(count)):
            pixels, _ = tile(seed, name if name in ("spot", "scratch") else None, size)
            Image.fromarray(pixels).save(root / name / f"{seed}.png")
    return root


def patients(rows, seed, weak_site=None):
    """One patient in six is ill. At `weak_site`, the marker says nothing about that."""
    random = np.random.default_rng(seed)
    is_ill, site = random.random(rows) < 1 / 6, random.choice(list("ABCDE"), rows)
    shows = np.where(site == weak_site, random.random(rows) < 0.5, is_ill)
    return pd.DataFrame(
        {
            "marker": (2.5 * shows + random.normal(size=rows)).round(6),
            "age": random.integers(20, 90, rows),
            "site": site,
            "label": np.where(is_ill, "ill", "well"),
        }
    )


def assert_predicts_as_stored(name, inputs, columns=None):
    expected = pd.read_csv(f"{name}-predictions.csv", keep_default_na=False)
    found = (ensemble := keras_ensembles.load(name)).predict(inputs)
    assert [column for column in found if column != "regions"] == list(expected)
    for column in columns or expected:
        if found[column].dtype.kind == "f":
            np.testing.assert_allclose(found[column], expected[column], rtol=5e-3, atol=1e-5)
        else:
            texts = [json.dumps(x) if isinstance(x, list) else str(x) for x in found[column]]
            assert texts == list(map(str, expected[column]))
    return ensemble


def as_keywords(pattern):
    """Returns a pattern for a message in Python, from one with the command's flags."""

    def keyword(flag):
        values = ".*".join(["", *(flag["values"] or "").split(",")])
        return f"`{flag['name']}{'=False' if flag['off'] else values}[^`]*`"

    return re.sub(r"--(?P<off>no)?(?P<name>\w+)(?:=(?P<values>[\w,]+))?", keyword, pattern)


def tone(label, seed, seconds=0.6, rate=16_000):
    """A hum in noise, whose pitch tells the label."""
    random, times = np.random.default_rng(seed), np.arange(round(seconds * rate)) / rate
    pitch = 300 * 2.0**label * random.uniform(0.95, 1.05)
    return 0.3 * np.sin(2 * np.pi * pitch * times) + random.normal(0, 0.02, len(times))


def trace(label, seed, steps=40):
    """Two channels of `[time, channel]`, of which the first swings faster with the label."""
    random = np.random.default_rng(seed)
    swing = np.sin((0.3 + 0.5 * label) * np.arange(steps) + random.uniform(0, 6))
    return (
        np.column_stack([swing, np.full(steps, 9.8)]) + random.normal(0, 0.2, (steps, 2))
    ).round(4)
