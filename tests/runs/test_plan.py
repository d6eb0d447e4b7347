"""A run's decisions are in its plan, which `--dry_run` prints, and which resuming keeps."""

import logging
import shutil

import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.errors import for_caller, get_logger
from keras_ensembles.paired_test import PairedDifference


def test_a_dry_run_prints_the_plan_and_writes_nothing(cli, table_file, table_run, tmp_path):
    flags = f"--dataset={table_file}", f"--run_dir={tmp_path / 'run'}", "--dry_run"
    status, output, _ = cli("train", *flags)
    assert status == 0 and not list(tmp_path.iterdir())
    assert "Categories:   soil" in output and "Model:        mlp-2-128" in output
    planned = keras_ensembles.train(table_file, tmp_path, dry_run=True)
    final = keras_ensembles.load(table_run).plan
    assert planned.resuming(final) == final and planned.probes.value is None
    assert final.recipe.reason in (table_run / "report.html").read_text("utf-8")


def test_a_dry_run_of_photos_downloads_nothing(tmp_path, monkeypatch):
    loading = "keras_ensembles.encoders.backbones.loading"
    monkeypatch.setattr(f"{loading}.DEFAULT_BACKBONES", ["mobilenetv3-large", "dinov2-small"])
    monkeypatch.setattr(f"{loading}.DEFAULT_LARGE_BACKBONE", "siglip-base")
    monkeypatch.delattr(f"{loading}.find_backbone")
    plan = keras_ensembles.train(samples.pictures(4, size=(200, 200)), tmp_path, dry_run=True)
    assert plan.backbones.value is None and "siglip-base" in plan.backbones.reason
    assert plan.image_size.value == 224 and plan.recipe.value == "pretrained"


def test_overwriting_plans_again(photos, tmp_path, no_augmented_duplicates):
    def train(**settings):
        return keras_ensembles.train(photos, tmp_path, image_size=32, folds=2, **settings)

    assert "Within 50MB" in train(max_size="50MB").plan.backbones.reason
    assert "Within 50MB" in train().plan.backbones.reason
    replaced = train(overwrite=True, fine_tune=True, epochs=1)
    assert "Within" not in replaced.plan.backbones.reason and replaced.plan.members.value == 2


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_run_whose_config_was_deleted_trains_again(table_run, table_file, tmp_path, overwrite):
    shutil.copytree(table_run, tmp_path, dirs_exist_ok=True)
    (tmp_path / "config.json").unlink()
    ensemble = keras_ensembles.train(table_file, tmp_path, overwrite=overwrite)
    assert ensemble.metrics["accuracy"] == keras_ensembles.load(table_run).metrics["accuracy"]


def test_patches_and_class_names_go_together_at_any_size(
    tmp_path, backbones, no_augmented_duplicates
):
    tiles = samples.write_tiles(tmp_path / "tiles", {"good": 16, "spot": 8}, size=140)
    settings = {"backbone": backbones[2], "patches": True, "use_names": True, "image_size": 56}
    plan = keras_ensembles.train(tiles, tmp_path / "run", folds=2, **settings).plan
    assert "unusual patches" in plan.probes.value and len(plan.backbones.value) == 2


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("Leave out --folds=0.", "Leave out `folds=0`."),
        ("Pass --nonetworks, or --model.", "Pass `networks=False`, or `model`."),
        ("pass --ignore_columns='a b',c.", "pass `ignore_columns=['a b', 'c']`."),
        ("as in --max_size=0.5GB", "as in `max_size='0.5GB'`"),
        ("Not a--b.csv, '--x' or:\n  hf download x --revision y", None),
    ],
)
def test_in_python_a_message_names_keywords(message, expected, caplog):
    assert str(InputError(message)) == for_caller(message) == (expected or message)
    get_logger("keras_ensembles.example").log(logging.WARNING, "%s", message)
    assert caplog.messages == [expected or message]


@given(st.integers(0, 10**6), st.integers(2, 40))
def test_the_paired_test_is_students_and_copies_add_no_evidence(seed, count):
    gains = np.random.default_rng(seed).normal(0.3, 1, count)
    difference = PairedDifference.of(gains)
    assert difference.interval == pytest.approx(stats.ttest_1samp(gains, 0).confidence_interval())
    assert difference.exceeds() == (stats.ttest_1samp(gains, 0, alternative="greater")[1] < 0.05)
    copies = PairedDifference.of(np.repeat(gains, 3), np.repeat(np.arange(count), 3))
    assert copies == pytest.approx(difference)
