"""A rare outcome's headline, rules, effects and reasons."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
import samples
from sklearn.metrics import roc_auc_score

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.data.schema import Column, Schema
from keras_ensembles.explanation.importance import HeldOutRows
from keras_ensembles.explanation.partial_dependence import Sample, effect_arrays
from keras_ensembles.report.summary import summary
from keras_ensembles.targets.rare_class import auc_lead

SETTINGS = {"networks": False}


def risk(age, heart_disease):
    return 1 / (1 + np.exp(3.7 - 0.06 * (age - 55) - 0.9 * heart_disease))


def patients(rows, seed):
    random = np.random.default_rng(seed)
    table = pd.DataFrame({
        "age": random.integers(20, 90, rows),
        "heart_disease": (random.random(rows) < 0.2).astype(int),
        "bmi": random.normal(27, 4, rows).round(1),
    })  # fmt: skip
    is_ill = random.random(rows) < risk(table["age"], table["heart_disease"])
    return table.assign(label=np.where(is_ill, "ill", "well"))


TABLE, NEW = patients(1000, 0), patients(400, 1)


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    keras_ensembles.train(TABLE, folder := tmp_path_factory.mktemp("rare"), **SETTINGS)
    return folder


def test_the_summary_leads_with_the_ranking_and_names_no_weak_group(run_dir):
    ensemble = keras_ensembles.load(run_dir)
    text = summary(ensemble.metrics)
    assert text.startswith("It ranks 'ill' well") and "Checking the riskiest fifth finds" in text
    assert "--min_recall=ill:0.8" in text and "Linear model       ROC AUC" in text
    assert "not clearly better" not in text and ensemble.metrics["weak_groups"] == []
    assert f"roc_auc={ensemble.metrics['roc_auc']:.4g}" in repr(ensemble)
    low, high = ensemble.metrics["roc_auc_interval"]
    assert low < ensemble.evaluate(NEW)["roc_auc"] < high


def test_the_interval_of_the_roc_auc_has_its_spread():
    random, positives = np.random.default_rng(0), np.arange(400) < 30
    samples = [random.normal(size=400).round(1) + positives for _ in range(200)]
    leads = [auc_lead(x, positives, None) for x in samples]
    assert leads[0].mean + 0.5 == pytest.approx(roc_auc_score(positives, samples[0]))
    spread = np.std([lead.mean for lead in leads])
    assert np.mean([lead.standard_error for lead in leads]) == pytest.approx(spread, rel=0.15)


def test_a_run_keeps_its_rules_until_it_is_told_otherwise(run_dir, tmp_path, browser):
    folder, costs = shutil.copytree(run_dir, tmp_path / "run"), tmp_path / "costs.csv"
    costs.write_text("true,predicted,cost\nill,well,15\n")
    plain = keras_ensembles.load(run_dir)
    version = keras_ensembles.train(TABLE, folder, costs=costs, **SETTINGS).version
    expected = plain.predict(NEW, costs=costs)["decision"]
    costs.unlink()
    ensemble = keras_ensembles.train(TABLE, folder, min_recall="ill:0.8", **SETTINGS)
    assert len({plain.version, version, ensemble.version}) == 3
    found = ensemble.predict(NEW)
    assert found["decision"].equals(expected) and "flagged" in found
    assert list(ensemble.predict(NEW, costs="none", min_recall="none")) == list(plain.predict(NEW))
    assert summary(ensemble.metrics).startswith("Its rule decides on 'ill' for")
    matrix = pd.crosstab(NEW["label"], expected).to_numpy().tolist()
    assert ensemble.evaluate(NEW)["confusion_matrix"] == matrix
    ensemble.export(tmp_path / "a.onnx", "onnx")
    exported = samples.run_export(ensemble, NEW, tmp_path / "a.onnx", "onnx")
    assert exported["decision"].tolist() == expected.tolist()

    with samples.served(folder) as (client, _):
        browser.implicitly_wait(30)
        browser.get(str(client.base_url))
        age, heart_disease, bmi = browser.find_elements("css selector", "form input")
        for field, text in ((age, "85"), (heart_disease, "1"), (bmi, "27\n")):
            field.send_keys(text)
        assert browser.find_element("css selector", "article h2").text == "Flagged: ill"
        assert browser.find_element("css selector", "table.reasons tr + tr").text.startswith(
            "age: 85 +"
        )
        age.send_keys("\b\b40")  # The answer follows, without the button.
        heart_disease.send_keys("\b0")
        bmi.send_keys("\b\b34")
        assert browser.find_element("css selector", "article h2").text == "well"


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        ({"costs": {("sick", "well"): 5}}, "sick"),
        ({"min_recall": "sick:0.9"}, "sick"),
        ({"min_accuracy": 95}, "between 0 and 1"),
        ({"min_recall": "ill:0.9", "folds": 0}, "folds"),
    ],
)
def test_a_wrong_rule_is_refused_before_training(rule, message, tmp_path):
    with pytest.raises(InputError, match=message):
        keras_ensembles.train(TABLE, tmp_path / "run", **rule)
    assert not (tmp_path / "run").exists()


def test_effects_hold_the_true_risk_and_the_report_says_them(run_dir):
    ensemble = keras_ensembles.load(run_dir)
    effects = ensemble.effects()
    assert list(effects) == ["column", "value", "prediction", "low", "high"]
    truth = [
        risk(*(value if x == column else TABLE[x] for x in ("age", "heart_disease"))).mean()
        for column, value in zip(effects["column"], effects["value"], strict=True)
    ]
    # The points of one curve miss together, so one sample holds fewer than the average.
    assert np.mean((effects["low"] <= truth) & (truth <= effects["high"])) > 0.75
    np.testing.assert_allclose(
        ensemble.effects("well")["prediction"], 1 - effects["prediction"], atol=1e-5
    )
    page = keras_ensembles.write_report(run_dir).read_text("utf-8")
    assert re.search(r"where (\w+) is \d", page)[1] == "age" and "associations" in page
    with pytest.raises(InputError, match="sick"):
        ensemble.effects("sick")


def test_reasons_are_for_the_rare_class_and_add_up(run_dir, tmp_path, cli):
    old = pd.DataFrame({"age": [85], "heart_disease": [1], "bmi": [27]})
    old.to_csv(tmp_path / "old.csv", index=False)
    ill = keras_ensembles.load(run_dir).predict(old, probabilities=True)["probability_ill"][0]
    where = f"--run_dir={run_dir}", f"--inputs={tmp_path}/old.csv", f"--output={tmp_path}/why"
    for flags, sign, total in (((), 1, ill), (["--label=well"], -1, 1 - ill)):
        assert cli("explain", *where, *flags)[0] == 0
        reasons = pd.read_csv(tmp_path / "why/reasons.csv")
        assert reasons["column"][0] == "age" and sign * reasons["effect"][0] > 0.05
        assert reasons["typical"][0] + reasons["effect"].sum() == pytest.approx(total, abs=1e-4)
    assert set(reasons["unit"]) == {"probability of well"}
    assert set(pd.read_csv(tmp_path / "why/effects.csv")["label"]) == {"well"}


def test_an_effect_is_found_even_if_the_model_shrinks_it_by_half():
    schema, held = Schema(columns=(Column("dose", "number"), Column("arm", "category"))), []
    for seed in range(20):
        random = np.random.default_rng(seed)
        rows = pd.DataFrame(
            {"dose": random.normal(size=300), "arm": random.choice(["a", "b"], 300)}
        ).astype({"arm": object})

        def mean(rows):
            return np.asarray(rows["dose"] + (rows["arm"] == "b"))[:, None]

        sample = Sample(
            rows, mean(rows) + random.normal(size=(300, 1)), mean(rows) / 2, np.arange(300)
        )
        part = HeldOutRows(rows, np.empty(0), lambda x: {"scores": mean(x) / 2})
        found = effect_arrays(sample, [part], schema, are_probabilities=False)
        truth = [float(x) + 0.5 for x in found["effects_value"][:-2]] + [0, 1]
        held += list((found["effects_low"][:, 0] < truth) & (truth < found["effects_high"][:, 0]))
        assert np.median(found["effects_high"] - found["effects_low"]) < 0.8
    assert np.mean(held) > 0.9
