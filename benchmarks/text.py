"""Scores the default for text on real data sets, beside its own members and beside TF-IDF.

    python -m benchmarks.text FOLDER

FOLDER has `NAME_train.csv` and `NAME_test.csv` for banking77, clinc and food_reviews, and also
`clinc_oos_test.csv` and `hotel_requests.csv`. Each set is scored on up to 1,500 of its test texts.
"""

import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score, roc_auc_score
from sklearn.multiclass import OneVsRestClassifier

from keras_ensembles.api.training import trained_in_memory
from keras_ensembles.config.settings import Settings
from keras_ensembles.data.tables.rows import read_rows_strictly
from keras_ensembles.encoders.text.encoder import TextEncoder
from keras_ensembles.prediction.predictor import Predictor
from keras_ensembles.targets.outputs import Outputs

_MAX_TEST_TEXTS = 1500
_SEEDS = 3


def _train(
    source: Path | pd.DataFrame, cache: dict[str, np.ndarray], **settings: Any
) -> tuple[Predictor, list[str]]:
    """Returns the predictor and its members' kinds. Runs share a `cache` of sentence embeddings."""
    with trained_in_memory(source, Settings(**settings)) as fitted:
        predictor = fitted.predictor()
        for encoder in predictor.preprocessor.encoders:
            if isinstance(encoder, TextEncoder) and encoder.embedder:
                object.__setattr__(encoder.embedder, "_cache", cache)
        return predictor, [task.kind for task in fitted.healthy if task.is_saved]


def _predict(predictor: Predictor, table: pd.DataFrame) -> Outputs:
    return predictor.predict_inputs(read_rows_strictly(table, predictor.schema))


def classification(folder: Path, name: str, per_class: int) -> None:
    test = pd.read_csv(folder / f"{name}_test.csv").sample(frac=1, random_state=0)[:_MAX_TEST_TEXTS]
    source = folder / f"{name}_train.csv"
    cache: dict[str, np.ndarray] = {}
    for seed in range(_SEEDS):
        started = time.process_time()
        predictor, kinds = _train(source, cache, samples_per_class=per_class, seed=seed)
        seconds = time.process_time() - started
        outputs = _predict(predictor, test)
        member_scores = outputs["member_scores"].swapaxes(0, 1)
        scores = {"ours": outputs["scores"]} | dict(zip(kinds, member_scores, strict=True))
        names = np.array(predictor.target.names)
        metrics = {k: np.mean(names[x.argmax(axis=1)] == test["label"]) for k, x in scores.items()}
        if name == "clinc":
            out_of_scope = pd.read_csv(folder / "clinc_oos_test.csv")
            distances = np.append(
                outputs["unfamiliarity"], _predict(predictor, out_of_scope)["unfamiliarity"]
            )
            is_out_of_scope = np.arange(len(distances)) >= len(test)
            metrics["out of scope"] = roc_auc_score(is_out_of_scope, distances)
        shown = ", ".join(f"{kind} {value:.1%}" for kind, value in metrics.items())
        print(f"{name}, seed {seed}, {seconds:.0f} core-seconds: {shown}", flush=True)


def multi_label(folder: Path) -> None:
    """Trains on half of the requests. A label that either half lacks is not scored."""
    table = pd.read_csv(folder / "hotel_requests.csv").fillna("").sample(frac=1, random_state=0)
    indicators = table["labels"].str.get_dummies(";")
    half = len(table) // 2
    predictor, _ = _train(table[:half], {}, label_column="labels")
    names = [name for name in predictor.target.names if indicators[name][half:].any()]
    ours = pd.DataFrame(_predict(predictor, table[half:])["scores"], columns=predictor.target.names)
    vectorizer = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    baseline = OneVsRestClassifier(LogisticRegression(C=30))
    baseline.fit(vectorizer.fit_transform(table["text"][:half]), indicators[names][:half])
    baseline_scores = baseline.predict_proba(vectorizer.transform(table["text"][half:]))
    for method, scores in {"ours": ours[names], "TF-IDF": baseline_scores}.items():
        precision = average_precision_score(indicators[names][half:], scores)
        print(f"hotel requests, {method}: {precision:.1%}")


if __name__ == "__main__":
    for arguments in (("banking77", 10), ("clinc", 10), ("food_reviews", 50)):
        classification(Path(sys.argv[1]), *arguments)
    multi_label(Path(sys.argv[1]))
