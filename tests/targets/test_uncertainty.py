import numpy as np
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from scipy import special
from sklearn import metrics

from keras_ensembles.encoders.encoder import Subspace
from keras_ensembles.encoders.images.image_statistics import image_statistics
from keras_ensembles.prediction.out_of_distribution import OutOfDistributionDetector
from keras_ensembles.targets.calibration import Calibration
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.heads import HEAD_OF_LOSS, Softmax
from keras_ensembles.targets.metrics import calibration_error, classification_metrics
from keras_ensembles.targets.outputs import MemberOutputs
from keras_ensembles.targets.target import coverage_warning


def draw(count, seed):
    """Returns logits, and labels that follow their softmax."""
    random = np.random.default_rng(seed)
    logits = random.normal(0, 2, (count, 5))
    return logits, (logits + random.gumbel(size=logits.shape)).argmax(-1)


def calibrated(scores, labels, loss="cross_entropy"):
    return Classification(tuple("abcde"), loss).calibrated(MemberOutputs.of(scores), labels, None)


@pytest.mark.parametrize("factor", [0.3, 3.0])
def test_the_temperature_undoes_a_known_distortion(factor):
    logits, labels = draw(4000, 0)
    fitted = Calibration.fit(special.softmax(factor * logits, -1), labels, Softmax())
    assert fitted.temperature == pytest.approx(factor, rel=0.06)


@pytest.mark.parametrize(("loss", "head"), list(HEAD_OF_LOSS.items())[:2])
@pytest.mark.parametrize("coverage", [0.8, 0.95])
def test_new_examples_are_calibrated_and_covered(loss, head, coverage):
    (logits, labels), (new_logits, new_labels) = draw(2000, 0), draw(4000, 1)
    fitted = calibrated(head.scores(3 * logits), labels, loss)
    outputs = fitted.predict(MemberOutputs.of(head.scores(3 * new_logits)), coverage)
    probabilities = outputs["scores"]
    assert (probabilities.argmax(-1) == new_logits.argmax(-1)).all()
    assert calibration_error(probabilities.max(-1), probabilities.argmax(-1) == new_labels) < 0.04
    covered = outputs["prediction_set"][np.arange(4000), new_labels]
    assert covered.mean() == pytest.approx(coverage, abs=0.025)


@given(st.integers(2, 60), st.floats(0.01, 0.99), st.floats(0.01, 0.99))
def test_sets_are_never_empty_and_grow_with_the_coverage(count, first, second):
    logits, labels = draw(count, count)
    scores = special.softmax(logits, -1)
    fitted = calibrated(scores, labels)
    low, high = sorted([first, second])
    small, large = (
        fitted.predict(MemberOutputs.of(scores), c)["prediction_set"] for c in (low, high)
    )
    assert small.any(axis=1).all() and (small <= large).all()
    assert large.all() or not coverage_warning(count, high)


def test_too_few_examples_for_a_coverage_are_reported():
    assert coverage_warning(19, 0.95) is None and "needs 99" in coverage_warning(19, 0.99)


def test_metrics_agree_with_scikit_learn():
    logits, labels = draw(300, 0)
    scores = special.softmax(logits, -1)
    ours = classification_metrics(scores, scores.argmax(1), labels, "abcde", are_probabilities=True)
    assert ours["log_loss"] == pytest.approx(metrics.log_loss(labels, scores))
    brier = sum(metrics.brier_score_loss(labels == k, scores[:, k]) for k in range(5))
    assert ours["brier_score"] == pytest.approx(brier)
    balanced = metrics.balanced_accuracy_score(labels, scores.argmax(-1))
    assert ours["balanced_accuracy"] == pytest.approx(balanced)
    assert ours["accuracy_interval"][0] < ours["accuracy"] < ours["accuracy_interval"][1]


def test_disagreement_is_the_fraction_of_members_that_predict_another_class():
    member_outputs = MemberOutputs(np.eye(2)[[[0, 0, 0, 1], [1, 1, 1, 1]]], np.full((2, 4), 0.25))
    assert Classification("ab", "cosine").predict(member_outputs)["disagreement"].tolist() == [
        0.25,
        0,
    ]


def fitted(images):
    found = OutOfDistributionDetector.fit(
        image_statistics(images.astype("f")), np.arange(len(images)), Subspace(())
    )
    return lambda inputs: found.score(image_statistics(inputs.astype("f"))).numpy()


def test_noise_is_out_of_distribution_and_similar_data_is_not():
    unfamiliarity = fitted(samples.pictures(40)[0])
    noise = np.random.default_rng(0).integers(0, 256, (20, 16, 16, 3), np.uint8)
    assert (unfamiliarity(noise) > 1).all()
    assert (unfamiliarity(samples.pictures(40, first_seed=500)[0]) > 1).mean() < 0.1


def test_cifar_100_is_too_like_cifar_10_to_be_flagged_but_flat_colours_are():
    train = np.load(samples.real_data("cifar10.npz"))["x_train"][::20]
    others = np.load(samples.real_data("cifar100.npz"))["x_train"][::50]
    unfamiliarity = fitted(train)
    assert (unfamiliarity(others) > 1).mean() < 0.2
    assert unfamiliarity(np.full((1, 32, 32, 3), 90, np.uint8)) > 1


@pytest.mark.parametrize("rare", [3, 12, 50])
def test_a_rare_class_is_covered_as_the_others_are(rare):
    def sample(sizes, random):
        labels = np.repeat(range(3), sizes)
        logits = (
            np.log([300, 300, rare])
            + 1.4 * np.eye(3)[labels]
            + 1.2 * random.normal(size=(len(labels), 3))
        )
        return MemberOutputs.of(special.softmax(logits, -1)), labels

    covered = []
    for random in map(np.random.default_rng, range(30)):
        fitted = Classification(tuple("abc"), "cross_entropy").calibrated(
            *sample((300, 300, rare), random), None
        )
        member_outputs, labels = sample((300,) * 3, random)
        covered.append(
            fitted.predict(member_outputs)["prediction_set"][range(900), labels]
            .reshape(3, -1)
            .mean(1)
        )
    assert np.mean(covered, axis=0).min() > 0.87
