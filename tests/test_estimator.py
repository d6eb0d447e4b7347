import numpy as np
import samples
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from keras_ensembles import DeepEnsembleClassifier

SMALL = {"model": "mlp-1-16", "members": 1, "folds": 2, "epochs": 10, "learning_rate": 0.05}


def test_check_estimator_passes():
    results = check_estimator(DeepEnsembleClassifier(**SMALL), on_fail=None, on_skip=None)
    failures = {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"}
    assert not failures and sum(r["status"] == "passed" for r in results) > 40


def test_grid_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), DeepEnsembleClassifier(**SMALL))
    grid = {"deepensembleclassifier__learning_rate": [1e-9, 0.05]}
    search = GridSearchCV(pipeline, grid, cv=2, refit=False).fit(*load_iris(return_X_y=True))
    assert search.best_index_ == 1 and search.best_score_ > 0.75


def test_a_data_frame_with_text_and_gaps():
    table = samples.plants()
    features, labels = table.drop(columns="label"), table["label"]
    assert DeepEnsembleClassifier(**SMALL).fit(features, labels).score(features, labels) > 0.85


def test_image_arrays():
    (images, labels), (new, truth) = samples.pictures(12), samples.pictures(10, first_seed=500)
    names = np.array(["checks", "bars", "rings"])
    settings = SMALL | {"model": "compact-7-4", "epochs": 80, "workers": 0, "augmentation": "shift"}
    estimator = DeepEnsembleClassifier(**settings).fit(images, names[labels])
    assert estimator.score(new, names[truth]) > 0.8
    assert np.allclose(estimator.predict_proba(new).sum(axis=1), 1)
