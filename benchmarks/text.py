"""The default for text on real sets, beside its own parts and beside TF-IDF.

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

from keras_ensembles.config.settings import Settings
from keras_ensembles.data.tables.rows import checked_rows
from keras_ensembles.runs.training import trained_in_memory


def _trained(source: Any, memory: dict[str, np.ndarray], **settings: Any) -> tuple[Any, list[str]]:
    """The predictor, and its members' kinds. Runs share a `memory` of sentence vectors."""
    with trained_in_memory(source, Settings(**settings)) as fitted:
        predictor = fitted.predictor()
        vars(predictor.encoder)["_recent"] = memory
        return predictor, [task.kind for task in fitted.healthy if task.is_saved]


def _answers(predictor: Any, table: pd.DataFrame) -> Any:
    return predictor.predict_inputs(checked_rows(table, predictor.schema))


def classes(folder: Path, name: str, per_class: int) -> None:
    test = pd.read_csv(folder / f"{name}_test.csv").sample(frac=1, random_state=0)[:1500]
    memory: dict[str, np.ndarray] = {}
    for seed in range(3):
        started, source = time.process_time(), folder / f"{name}_train.csv"
        predictor, kinds = _trained(source, memory, samples_per_class=per_class, seed=seed)
        seconds, found = time.process_time() - started, _answers(predictor, test)
        each = {"ours": found["scores"]} | dict(
            zip(kinds, found["member_scores"].swapaxes(0, 1), strict=True)
        )
        names = np.array(predictor.target.names)
        figures = {k: np.mean(names[x.argmax(axis=1)] == test["label"]) for k, x in each.items()}
        if name == "clinc":
            far = _answers(predictor, pd.read_csv(folder / "clinc_oos_test.csv"))["unfamiliarity"]
            is_far = np.repeat([0, 1], [len(test), len(far)])
            figures["out of scope"] = roc_auc_score(is_far, np.append(found["unfamiliarity"], far))
        shown = ", ".join(f"{kind} {figure:.1%}" for kind, figure in figures.items())
        print(f"{name}, seed {seed}, {seconds:.0f} core-seconds: {shown}", flush=True)


def tags(folder: Path) -> None:
    """Trained on half of the requests. Tags that either half lacks are not scored."""
    table = pd.read_csv(folder / "hotel_requests.csv").fillna("").sample(frac=1, random_state=0)
    truths, half = table["labels"].str.get_dummies(";"), len(table) // 2
    predictor, _ = _trained(table[:half], {}, label_column="labels")
    names = [name for name in predictor.target.names if truths[name][half:].any()]
    ours = pd.DataFrame(_answers(predictor, table[half:])["scores"], None, predictor.target.names)
    words = TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 5), sublinear_tf=True)
    rival = OneVsRestClassifier(LogisticRegression(C=30))
    rival.fit(words.fit_transform(table["text"][:half]), truths[names][:half])
    theirs = rival.predict_proba(words.transform(table["text"][half:]))
    for method, scores in {"ours": ours[names], "TF-IDF": theirs}.items():
        print(
            f"hotel requests, {method}: {average_precision_score(truths[names][half:], scores):.1%}"
        )


if __name__ == "__main__":
    for arguments in (("banking77", 10), ("clinc", 10), ("food_reviews", 50)):
        classes(Path(sys.argv[1]), *arguments)
    tags(Path(sys.argv[1]))
