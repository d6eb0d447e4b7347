import json

import numpy as np
import pandas as pd
import pytest
import samples

import keras_ensembles
from keras_ensembles import InputError


@pytest.fixture
def train(tmp_path):
    def call(table, **settings):
        table.rename(columns={"price": "target", "tags": "label"}).to_csv(
            path := tmp_path / "table.csv", index=False
        )
        return keras_ensembles.train(
            path, tmp_path / "run", networks=False, overwrite=True, **settings
        )

    return call


def leaves(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame(random.normal(size=(rows, 3)).round(3), columns=["a", "b", "c"])
    noisy = table + random.normal(0, 0.5, table.shape)
    return table.assign(rust=(noisy["a"] > 0.3) * 1, miner=(noisy["b"] > 0.8) * 1)


def test_prices_are_inferred_stay_positive_and_get_wider_intervals_as_they_rise(train):
    new, parts = samples.houses(900, 9), []
    for seed in range(3):  # One run's coverage is off by two points by chance.
        parts.append((ensemble := train(samples.houses(300, seed))).predict(new))
    found, truths = pd.concat(parts, ignore_index=True), pd.Series(np.tile(new["price"], 3))
    assert ensemble.metrics["target"] == "number" and ensemble.metrics["r2"] > 0.7
    assert ensemble.metrics["forest_rmse"] > 0 and (found["lower"] > 0).all()
    assert found["prediction"].between(found["lower"], found["upper"]).all()
    covered = truths.between(found["lower"], found["upper"])
    width, dear = found["upper"] - found["lower"], found["prediction"].rank(pct=True) > 2 / 3
    assert 0.87 < covered.mean() < 0.94 and covered[dear].mean() > 0.83
    assert width[dear].mean() > 1.5 * width[~dear].mean()
    assert (ensemble.predict(new[:5], coverage=0.5)["upper"] < parts[-1]["upper"][:5]).all()


def test_a_few_integer_values_are_classes_unless_regression_is_requested(train):
    table = samples.houses(60, 0).assign(price=np.arange(60) % 4)
    assert train(table).metrics["target"] == "class"
    assert train(table, target="number").metrics["target"] == "number"


@pytest.mark.parametrize("cell", ["ask", "inf", "1e999"])
def test_a_label_that_is_no_finite_number_stops_with_its_line(train, cell):
    table = samples.houses(60, 0).astype({"price": object})
    table.loc[7, "price"] = cell
    with pytest.raises(InputError, match=r"[Ll]ine 9"):
        train(table)


def test_shuffled_targets_score_at_chance_level(train):
    table, order = samples.houses(200, 0), np.random.default_rng(0).permutation(200)
    assert abs(train(table.assign(price=table["price"].to_numpy()[order])).metrics["r2"]) < 0.06
    table = leaves(200, 0)
    table[["rust", "miner"]] = table[["rust", "miner"]].to_numpy()[order]
    found = train(table, label_columns=("rust", "miner")).metrics
    assert found["mean_average_precision"] == pytest.approx(found["mean_tag_share"], abs=0.07)


def test_tags_in_columns_and_in_one_cell_give_one_result(train):
    table, new = leaves(150, 0), leaves(20, 1)[["a", "b", "c"]]
    apart = train(table, label_columns=("miner", "rust")).predict(new)
    names = table["rust"].map(["", "rust; "].__getitem__) + table["miner"].map(
        ["", "miner"].__getitem__
    )
    together = train(table[["a", "b", "c"]].assign(tags=names), target="tags").predict(new)
    pd.testing.assert_frame_equal(apart, together)
    assert {len(json.loads(x) if isinstance(x, str) else x) for x in apart["labels"]} >= {0, 1}


@pytest.mark.parametrize(
    "settings", [{"label_columns": ("rust", "miner")}, {"label_column": "rust"}]
)
def test_the_recall_threshold_reaches_its_target_or_says_how_many_examples_it_needs(
    train, caplog, settings
):
    ensemble, new = train(leaves(400, 0), **settings), leaves(1500, 1)
    name, ill = "rust" if "label_columns" in settings else "1", new["rust"] == 1
    flagged = ensemble.predict(new, min_recall=f"{name}:0.9")["flagged"]
    assert flagged[ill].mean() >= 0.9 and flagged.mean() < 0.7
    assert ensemble.predict(new[:9], min_recall=(name, 0.999))["flagged"].all()
    assert "needs 2,995" in caplog.text
