"""The promise itself: what a run says of its accuracy holds on fresh data."""

import itertools

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st

import keras_ensembles
from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.tables.duplicate_rows import duplicate_rows
from keras_ensembles.encoders.encoder import Subspace
from keras_ensembles.encoders.images.image_statistics import image_statistics
from keras_ensembles.prediction.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.targets.metrics import classification_metrics

_runs = itertools.count()


@pytest.fixture
def train(tmp_path):
    def trained(data, **settings):
        return keras_ensembles.train(data, tmp_path / str(next(_runs)), **settings)

    return trained


def noisy(count, seed):
    random = np.random.default_rng(seed)
    rows = pd.DataFrame(random.normal(size=(count, 4)), columns=list("abcd"))
    return rows.assign(label=(2 * rows.iloc[:, :3] + random.gumbel(size=(count, 3))).idxmax(axis=1))


@pytest.mark.parametrize("kind", ["copies", "copied categories", "groups"])
def test_random_labels_score_at_chance(train, kind):
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(120, 7))).add_prefix("x")
    rows = rows.map(lambda x: "abc"[int(x > -0.4) + int(x > 0.4)]) if "categ" in kind else rows
    table = pd.concat([rows.assign(label=random.integers(2, size=120))] * 3)
    settings = {}
    if kind == "groups":
        table.iloc[:, :7] += random.normal(0, 0.05, (360, 7))
        table, settings = table.reset_index(names="patient"), {"group_column": "patient"}
    metrics = train(table, **settings).metrics
    assert metrics["accuracy"] < 0.63 and metrics["forest_accuracy"] < 0.63
    assert np.ptp(metrics["accuracy_interval"]) > 0.14  # That of 120 examples, not of 360.


def test_the_report_lists_each_set_of_duplicates(tmp_path):
    table = noisy(60, 0)
    pd.concat([table, table[:2], table[:1]]).to_csv(tmp_path / "rows.csv", index=False)
    keras_ensembles.train(tmp_path / "rows.csv", tmp_path / "run", networks=False)
    page = keras_ensembles.write_report(tmp_path / "run").read_text("utf-8")
    assert "<li>line 2, line 62, line 64</li><li>line 3, line 63</li></ol>" in page


def test_neither_the_order_of_the_rows_nor_the_class_names_change_the_figures():
    """With five classes in rotation, holding out every fifth row would hold out a whole class."""
    random, labels = np.random.default_rng(0), np.arange(100) % 5
    words = np.array(
        [[f"{stem}{end}" for end in "aeiou"] for stem in ("k", "lm", "rst", "v", "zq")]
    )
    notes = [
        " ".join([*random.choice(words[x], 3), *random.choice(words.ravel(), 3)]) for x in labels
    ]
    table = pd.DataFrame({"note": notes, "label": np.array(list("abcde"))[labels]})
    renamed = table.assign(label=np.array(list("zyxwv"))[labels])
    figures = []
    for rows in (table, table.sample(frac=1, random_state=0), renamed):
        with trained_in_memory(
            rows, Settings(text_columns=["note"], text_encoder="none")
        ) as fitted:
            confidence = fitted.predictor().predict_inputs(table[["note"]])["confidence"]
            figures.append((fitted.metrics()["accuracy"], confidence.mean()))
    assert np.ptp(figures, axis=0).max() < 0.06 and np.min(figures) > 0.75


def test_copied_images_with_random_labels_score_at_chance(train, backbones):
    images, labels = samples.pictures(20)[0], np.random.default_rng(0).integers(2, size=60)
    copied = np.tile(images, (4, 1, 1, 1)), np.tile(labels, 4)
    assert train(copied, backbone=backbones[1], image_size=32).metrics["accuracy"] < 0.68


@given(st.integers(0, 1000), st.integers(2, 7), st.integers(2, 4), st.integers(50, 1500))
def test_rows_that_repeat_by_chance_are_not_copies(seed, columns, levels, count):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.binomial(levels, 0.3, (count, columns))).astype(float)
    equal, are_copies = duplicate_rows(frame, random.integers(2, size=count))
    assert not are_copies or sum(equal != np.arange(count)) <= 3


@pytest.mark.parametrize(("copies", "settings"), [(1, {}), (4, {}), (1, {"networks": False})])
def test_the_shipped_sets_cover_fresh_data(train, copies, settings):
    ensemble, fresh = train(pd.concat([noisy(300, 0)] * copies), **settings), noisy(3000, 1)
    for coverage in (0.8, 0.95):
        found = ensemble.predict(fresh, coverage=coverage)
        covered = [a in b for a, b in zip(fresh["label"], found["prediction_set"], strict=True)]
        assert coverage - 0.04 < np.mean(covered) < coverage + 0.09
    correct = found["label"] == fresh["label"]
    assert found["confidence"].mean() == pytest.approx(correct.mean(), abs=0.06)
    assert found["unfamiliar"].mean() < 0.04


def test_order_and_names_move_no_figure_beyond_its_interval(train):
    table = noisy(200, 0)
    other = table.sample(frac=1, random_state=0).iloc[:, ::-1].rename(columns={"a": "Z", "b": "z"})
    first, second = (train(each).metrics for each in (table, other))
    low, high = first["accuracy_interval"]
    for key in ("accuracy", "balanced_accuracy", "forest_accuracy", "set_coverage", "roc_auc"):
        assert abs(first[key] - second[key]) < (high - low) / 2
    assert first["accuracy"] == pytest.approx(second["accuracy"], abs=0.021)


def test_copies_neither_narrow_the_interval_nor_make_new_images_unfamiliar():
    scores, labels = np.eye(2)[np.arange(40) % 2], (np.arange(40) % 2) * (np.arange(40) < 30)
    once = classification_metrics(scores, scores.argmax(1), labels, "ab", True)["accuracy_interval"]
    rows = np.tile(np.arange(40), 4)
    copied = classification_metrics(
        scores[rows], scores[rows].argmax(1), labels[rows], "ab", True, rows
    )
    assert copied["accuracy_interval"] == pytest.approx(once)
    fitted = OutOfDistributionDetector.fit(
        image_statistics(samples.pictures(14)[0][rows].astype("f")), rows, Subspace(())
    )
    assert (
        fitted.score(image_statistics(samples.pictures(30, 500)[0].astype("f"))).numpy() > 1
    ).mean() < 0.15


def test_evaluate_reads_the_file_as_it_is_now_and_counts_training_rows(train, tmp_path, caplog):
    noisy(100, 0).to_csv(path := tmp_path / "a.csv", index=False)
    ensemble = train(path)
    pd.concat([noisy(100, 0)[:30], new := noisy(50, 1)]).to_csv(path, index=False)
    found = ensemble.evaluate(path)
    assert (found["examples"], found["examples_in_training"]) == (50, 30)
    assert found["accuracy_on_new"] == ensemble.evaluate(new)["accuracy"]
    assert "30 of these 80" in caplog.text and ensemble.evaluate()["method"] == "cross_fitting"
