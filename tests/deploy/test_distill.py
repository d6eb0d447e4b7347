import shutil

import numpy as np
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.distillation import distill, fine_tuning
from keras_ensembles.members.networks.pretrained_network import PretrainedNetwork
from keras_ensembles.targets.classification import Classification


@pytest.fixture(autouse=True)
def small_student(monkeypatch, backbones):
    monkeypatch.setattr(distill, "DEFAULT_STUDENT", str(backbones[0]))
    monkeypatch.setattr(fine_tuning, "_STEP_LIMITS", (150, 150))
    monkeypatch.setattr(distill, "_IMAGE_SIZE_LIMITS", (32, 32))


def test_the_student_is_an_ordinary_run_scored_on_images_that_it_had_not_seen(
    cli, image_run, photos, tmp_path, monkeypatch, no_augmented_duplicates
):
    inputs = samples.write_class_folders(tmp_path / "new", 30, first_seed=3000)
    shutil.copytree(photos, inputs / "labelled")
    (inputs / "broken.png").write_text("no image")
    shown, fit = [], PretrainedNetwork.fit

    def recording_fit(member, request):
        shown.append(request.job.examples)
        return fit(member, request)

    monkeypatch.setattr(PretrainedNetwork, "fit", recording_fit)
    small = tmp_path / "small"
    status, output, errors = cli(
        "distill", f"--run_dir={image_run}", f"--inputs={inputs}", f"--output={small}"
    )
    assert status == 0 and "broken.png" in errors, errors
    assert all(word in output for word in ("Agreement", "Size", "Time", "Its teacher"))
    student = keras_ensembles.load(small)
    assert student.metrics["distillation"]["unlabelled_examples"] == 90
    assert student.metrics["examples"] == 36 and list(map(len, shown)) == [79, 126]
    labelled = {image.tobytes() for image in shown[1].inputs[:36]}
    assert not labelled & {image.tobytes() for image in shown[0].inputs}

    images, labels = samples.pictures(20, 9000)
    predictions = student.predict(images)
    assert (
        np.mean(predictions["label"] == np.array(samples.CLASS_NAMES)[labels]) > 0.55
    )  # From random weights.
    assert student.export(tmp_path / "small.tflite", "tflite") < 0.01
    assert "before the network was shown them" in (small / "report.html").read_text("utf-8")
    with pytest.raises(InputError, match="is distilled"):
        keras_ensembles.train(photos, small)


def test_a_number_is_taught_too_and_a_second_student_replaces_the_first(backbones, tmp_path):
    pictures = np.random.default_rng(0).integers(0, 100, (100, 32, 32, 3), np.uint8)
    levels = np.linspace(0, 150, 100)[np.random.default_rng(1).permutation(100)]
    pictures += levels.astype(np.uint8)[:, None, None, None]
    data = pictures[:30], levels[:30]
    teacher = keras_ensembles.train(
        data, tmp_path / "run", backbone=backbones[0], image_size=32, target="number"
    )
    with pytest.raises(InputError, match=samples.as_keywords("Name it in --dataset")):
        teacher.distill(pictures[30:80], tmp_path / "small")
    with pytest.raises(InputError, match="no longer those of the run"):
        teacher.distill(pictures[30:80], tmp_path / "small", dataset=(data[0], 2 * data[1]))
    for count in (60, 80):
        student = teacher.distill(pictures[30:count], tmp_path / "small", dataset=data)
        assert student.metrics["distillation"]["unlabelled_examples"] == count - 30
    errors = student.predict(pictures[80:])["prediction"] - levels[80:]
    assert errors.abs().mean() < 0.5 * levels.std()


def test_a_right_prediction_does_not_count_where_the_teacher_needed_the_label():
    student = np.log([[0.9, 0.1], [0.9, 0.1], [0.1, 0.9], [0.2, 0.8]])
    teacher = np.array([[0.6, 0.4], [0.3, 0.7], [0.4, 0.6], [0.9, 0.1]])
    target = Classification(("a", "b"), "cross_entropy")
    found = fine_tuning.without_label_leakage(student, teacher, np.array([[1.0, 0.0]] * 4), target)
    np.testing.assert_allclose(np.exp(found[:, 0]), [0.9, 0.3, 0.1, 0.2])


def test_mistakes_cost_nothing(image_run, table_run, photos, tmp_path):
    teacher = keras_ensembles.load(image_run)
    for output in (image_run, table_run):
        with pytest.raises(InputError, match="would be lost"):
            teacher.distill(photos, output)
    with pytest.raises(InputError, match="0 are images that the run has no label for"):
        teacher.distill(photos, tmp_path / "small")
    with pytest.raises(InputError, match="is for runs of images"):
        keras_ensembles.load(table_run).distill(photos, tmp_path / "small")


def test_an_interrupted_distillation_resumes_to_the_same_student(
    pretrained_run, backbones, tmp_path, monkeypatch, caplog
):
    monkeypatch.setattr(fine_tuning, "_STEP_LIMITS", (12, 12))
    monkeypatch.setattr(fine_tuning, "_CHECKPOINT_SECONDS", 0)
    monkeypatch.setattr("keras_ensembles.members.networks.loop._PROGRESS_SECONDS", 0)
    teacher, (images, _) = keras_ensembles.load(pretrained_run), samples.pictures(10, 900)

    def interrupt(share, text):
        if text.startswith("fine-tuning") and share >= 0.5:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        teacher.distill(images, tmp_path / "small", progress=interrupt)
    with caplog.at_level("INFO", "keras_ensembles"):
        resumed = teacher.distill(images, tmp_path / "small")
    assert "Resuming at epoch" in caplog.text and not (tmp_path / "small" / ".checkpoints").exists()
    whole = teacher.distill(images, tmp_path / "whole")
    np.testing.assert_allclose(
        *(x.predict(images)["confidence"] for x in (resumed, whole)), atol=1e-4
    )
