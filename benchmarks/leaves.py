"""Tags and a severity from photos, beside linear models on each single backbone.

    python -m benchmarks.leaves LABELS.csv

The table has `path`, the tags as columns of 0 and 1, and `severity`. A random half is trained on,
and the other half scored.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegressionCV, RidgeCV
from sklearn.metrics import average_precision_score, root_mean_squared_error
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import keras_ensembles
from keras_ensembles.ensemble.preparing import no_progress


def main(path: Path, scratch: Path) -> None:
    table = pd.read_csv(path).sample(frac=1, random_state=0)
    table["path"] = [path.parent.absolute() / name for name in table["path"]]
    tags, half = list(table.columns.difference(["path", "severity"])), len(table) // 2
    table[:half].to_csv(old := scratch / "old.csv", index=False)
    tagger = keras_ensembles.train(old, scratch / "tags", label_columns=tags)
    rater = keras_ensembles.train(old, scratch / "number", label_column="severity", target="number")
    encoder, chunks = tagger._predictor.encoder, tagger._chunks(list(table["path"]), (), {})
    features = np.vstack([encoder.encode(chunk.raw, no_progress) for chunk in chunks])
    rated = rater._predictor.predict(features[half:])
    answers = {"ours": (tagger._predictor.predict(features[half:])["scores"], rated["prediction"])}
    for name, part in {part.source: part for part in encoder.parts}.items():
        rows = features[:, part.start : part.stop]
        logistic = LogisticRegressionCV(Cs=np.geomspace(1e-3, 1, 4), cv=3, scoring="neg_log_loss")
        first, second = (
            make_pipeline(StandardScaler(), model).fit(rows[:half], table[wanted][:half])
            for model, wanted in (
                (OneVsRestClassifier(logistic), tags),
                (RidgeCV(np.geomspace(1, 1e4, 9)), "severity"),
            )
        )
        answers[name] = first.predict_proba(rows[half:]), second.predict(rows[half:])
    new = table[half:]
    for name, (scores, severities) in answers.items():
        precision = average_precision_score(new[tags], scores)
        print(
            f"{name}: {precision:.1%}, RMSE "
            f"{root_mean_squared_error(new['severity'], severities):.3f}"
        )
    print(
        f"The intervals cover {new['severity'].between(rated['lower'], rated['upper']).mean():.1%}."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]), Path(temporary))
