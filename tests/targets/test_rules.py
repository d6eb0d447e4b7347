"""Costs and thresholds, in `predict`, `evaluate`, the server, the exports and the report."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest
import samples
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.targets.calibration import Calibration
from keras_ensembles.targets.classification import Classification
from keras_ensembles.targets.costs import cost_matrix
from keras_ensembles.targets.heads import Softmax
from keras_ensembles.targets.rules import LeastCost, RuleOptions, Rules

COSTS = {("ill", "well"): 10}
RULES = {"costs": COSTS, "min_recall": "ill:0.9", "min_accuracy": 0.95}
NEW = samples.patients(500, seed=1)


@pytest.fixture(scope="module")
def run_dir(tmp_path_factory):
    root = tmp_path_factory.mktemp("patients")
    samples.patients(400, seed=0).to_csv(root / "patients.csv", index=False)
    keras_ensembles.train(
        root / "patients.csv", root / "run", networks=False, ignore_columns="site"
    )
    return root / "run"


@pytest.fixture(scope="module")
def ensemble(run_dir):
    return keras_ensembles.load(run_dir)


def test_the_decision_costs_less_and_its_threshold_is_printed(run_dir, ensemble, cli, tmp_path):
    (tmp_path / "costs.csv").write_text("true,predicted,cost\nill,well,10\n")
    NEW.to_csv(tmp_path / "new.csv", index=False)
    flags = f"--run_dir={run_dir}", f"--costs={tmp_path}/costs.csv"
    _, output, errors = cli("evaluate", *flags, f"--dataset={tmp_path}/new.csv", "--json")
    metrics, found = json.loads(output), ensemble.predict(NEW, costs=COSTS, probabilities=True)
    assert "it is 'ill' from a probability of 0.09091" in errors
    assert ((found["decision"] == "ill") == (found["probability_ill"] > 1 / 11)).all()
    is_ill, is_wrong = NEW["label"] == "ill", found["decision"] != NEW["label"]
    assert metrics["mean_cost"] == pytest.approx(np.mean(is_wrong * np.where(is_ill, 10, 1)))
    assert metrics["mean_cost"] < 0.8 * metrics["mean_cost_of_likeliest"]
    assert metrics["mean_cost_of_constant"] == pytest.approx(1 - is_ill.mean())

    # Without other data, the rules are scored on the out-of-fold predictions.
    _, output, _ = cli("evaluate", *flags, "--min_recall=ill:0.9", "--min_accuracy=0.95")
    assert "On 400 examples" in output and "from a confidence of 0." in output
    assert all(name in output for name in ("Mean cost", "always 'ill'", "Accepted", "Flagged"))


@pytest.mark.parametrize("format", ["saved_model", "tflite", "onnx"])
def test_every_export_gives_the_rules_of_predict(ensemble, tmp_path, format):
    pytest.importorskip("tf2onnx" if format == "onnx" else "tensorflow")
    ensemble.export(tmp_path / "export", format, **RULES)
    expected = ensemble.predict(NEW, **RULES)
    found = samples.run_export(ensemble, NEW, tmp_path / "export", format)
    names = np.array(ensemble.class_names)
    decisions = np.asarray(found["decision"])
    decisions = names[decisions] if format == "tflite" else decisions.astype(str)
    assert decisions.tolist() == names[found["decision_index"]].tolist()
    assert decisions.tolist() == expected["decision"].tolist()
    for name in ("flagged", "accept"):
        assert 0 < expected[name].mean() < 1
        assert np.asarray(found[name]).tolist() == expected[name].tolist()
    with pytest.raises(InputError, match=samples.as_keywords("--nounfamiliarity")):
        ensemble.export(tmp_path / "export", format, unfamiliarity=False, **RULES)


def test_the_server_applies_its_rules_and_a_request_may_replace_one(ensemble, monkeypatch):
    client_type = pytest.importorskip("fastapi.testclient").TestClient
    from keras_ensembles.web.serving import server

    monkeypatch.setattr(server, "run", lambda app, *_: client_type(app, "http://localhost"))
    client, rows = ensemble.serve(port=0, **RULES), NEW[:60]
    for query, rules in (("", RULES), ("?min_recall=ill:0.5", RULES | {"min_recall": "ill:0.5"})):
        response = client.post(f"/predict{query}", json={"rows": rows.to_dict("records")})
        columns = ["decision", "flagged", "accept"]
        found = pd.DataFrame(response.json()["predictions"])[columns]
        assert (
            found.to_numpy().tolist()
            == ensemble.predict(rows, **rules)[columns].to_numpy().tolist()
        )


def test_the_slider_gives_a_flag_that_makes_its_counts(ensemble, browser, tmp_path):
    new = NEW.assign(age=NEW["age"].where(NEW.index % 10 > 0, 900))  # These rows are unfamiliar.
    ensemble.evaluate(new, output=tmp_path / "page.html")
    browser.get((tmp_path / "page.html").as_uri())
    assert browser.find_element("css selector", "img[alt='Precision-recall curve']")
    flags = set()
    for keys in ("", 5 * "\ue014"):  # That is the right arrow key.
        browser.find_element("id", "threshold-step").send_keys(keys)
        flag, misses, false_alarms = (
            browser.find_element("id", f"threshold-{x}").text
            for x in ("flag", "misses", "false-alarms")
        )
        flags.add(flag)
        found = ensemble.predict(new, min_recall=shlex.split(flag)[0].partition("=")[2])
        is_ill = new["label"] == "ill"
        assert found["unfamiliar"].mean() >= 0.1
        assert int(misses.split()[0]) == sum(is_ill & ~found["flagged"])
        assert int(false_alarms.split()[0]) == sum(~is_ill & found["flagged"])
    assert len(flags) == 2


def test_decisions_hold_when_classes_were_weighted():
    def balanced_scores(seed, count):
        random = np.random.default_rng(seed)
        labels = (random.random(count) < 0.05).astype(int)
        log_ratio = 2 * (2 * labels + random.normal(size=count)) - 2
        return special.expit(np.column_stack([-log_ratio, log_ratio])), labels, log_ratio

    scores, labels, _ = balanced_scores(0, 1000)
    calibration = Calibration.fit(scores, labels, Softmax())
    target = Classification(("well", "ill"), "cross_entropy", calibration)
    scores, labels, log_ratio = balanced_scores(1, 50_000)
    outputs = {"scores": special.softmax(np.log(scores) / calibration.temperature, 1).astype("f")}
    matrix = cost_matrix(COSTS, target.names)
    corrected, uncorrected = (
        matrix[labels, Rules.fit(target, RuleOptions(COSTS), x).apply(outputs)["decision_index"]]
        for x in (True, False)
    )
    best = matrix[labels, (log_ratio > np.log(19 / 10)).astype(int)]
    assert corrected.mean() < 1.05 * best.mean() < 0.6 * uncorrected.mean()


@given(st.integers(0, 10**6), st.integers(2, 5))
def test_no_other_class_has_a_lower_expected_cost(seed, classes):
    random = np.random.default_rng(seed)
    matrix = random.exponential(10.0 ** random.integers(-3, 7), (classes, classes))
    is_unlisted = random.random(classes) < 0.3
    matrix[is_unlisted] = (1 - np.eye(classes))[is_unlisted]
    probabilities = random.dirichlet(np.ones(classes), 20).astype("f")
    decided = np.asarray(LeastCost(matrix, 1.0, np.zeros(classes)).decide(probabilities))
    expected = probabilities @ matrix
    np.testing.assert_allclose(expected[range(20), decided], expected.min(axis=1), rtol=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "true,predicted,cost\nill,well,2.5\n",
        "\ufeffCosts for 2026\n\nCost;TRUE;Predicted;note\n2,5;ILL ; Well;missed\n;;;\n",
        "true\tpredicted\tcost\nill\twell\t$2.50\nill\twell\t2.5\nwell\twell\t0\n",
    ],
)
def test_a_cost_file_may_be_untidy(tmp_path, text):
    (tmp_path / "costs.csv").write_text(text, "utf-8")
    assert cost_matrix(tmp_path / "costs.csv", ("ill", "well")).tolist() == [[0, 2.5], [1, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("true,predicted,cost\nill,well,9\n\nwell,sick,2\n", "line 4 .* 'sick' is none of"),
        ("true,predicted,cost\nill,well,high\n", "line 2 .* 'high' is not"),
        ("true,predicted,cost\nill,well,-5\n", "line 2 .* '-5' is not"),
        ("true;predicted;cost\nill;well;1,000\n", "line 2 .* '1,000' is not"),
        ("true,predicted,cost\nill,well\n", "line 2 "),
        ("true,predicted,cost\nill,well,2,5\n", "[Ll]ine 2 "),
        ("true,predicted,cost\nill,well,9\nIll,well,8\n", "line 3 .* another cost on line 2"),
        ("Costs\nactual,predicted,cost\nill,well,9\n", "line 2 .* lacks true"),
        ("ill,well,9\n", "line 1 .* header is missing"),
        ("true,predicted,cost\n", "has a header and no rows"),
    ],
)
def test_a_malformed_cost_file_names_its_line(tmp_path, text, message):
    (tmp_path / "costs.csv").write_text(text)
    with pytest.raises(InputError, match=message):
        cost_matrix(tmp_path / "costs.csv", ("ill", "well"))


def test_by_gives_the_metrics_of_each_value_of_any_column(ensemble, run_dir, cli, tmp_path):
    new = samples.patients(600, seed=2, weak_site="C")
    metrics = ensemble.evaluate(new, by="Site", costs=COSTS, output=tmp_path / "page.html")
    accuracies = (ensemble.predict(new)["label"] == new["label"]).groupby(new["site"]).mean()
    assert {k: x["accuracy"] for k, x in metrics["by"].items()} == pytest.approx(dict(accuracies))
    assert metrics["by"]["C"]["mean_cost"] > metrics["by"]["A"]["mean_cost"]
    assert [(x["column"], x["value"]) for x in metrics["weak_groups"]] == [("site", "C")]
    page = (tmp_path / "page.html").read_text("utf-8")
    assert "clearly worse where site is" in page and 'id="groups"' in page
    assert [x["examples"] > 100 for x in ensemble.evaluate(new, by="age")["by"].values()] == [
        True
    ] * 4

    out_of_fold = json.loads(cli("evaluate", f"--run_dir={run_dir}", "--by=site", "--json")[1])
    assert sum(x["examples"] for x in out_of_fold["by"].values()) == 400
    assert not out_of_fold["weak_groups"]
    assert "Did you mean 'site'" in cli("evaluate", f"--run_dir={run_dir}", "--by=sites")[2]


def test_no_group_is_named_by_chance(ensemble):
    from keras_ensembles.data.dataset import Split
    from keras_ensembles.evaluation.subgroups import weak_groups

    predictor, named = ensemble._run.predictor, 0
    outputs = predictor.predict_inputs(next(ensemble._run.chunks(NEW, (), {})).rows)
    labels = (NEW["label"] == "well").to_numpy(int)
    for seed in range(30):
        random = np.random.default_rng(seed)
        cells = pd.DataFrame({f"column {n}": random.integers(0, n, len(NEW)) for n in range(2, 12)})
        split = Split(labels, None, all_cells=cells)
        named += bool(weak_groups(split, outputs, None, predictor.target))
    assert named <= 2


def test_training_names_a_weak_group_unasked(cli, tmp_path):
    samples.patients(400, seed=3, weak_site="D").to_csv(tmp_path / "rows.csv", index=False)
    flags = f"--dataset={tmp_path}/rows.csv", f"--run_dir={tmp_path}/run", "--nonetworks"
    assert "clearly worse where site is 'D'" in cli("train", *flags, "--ignore_columns=site")[1]
    assert "clearly worse where site is" in (tmp_path / "run" / "report.html").read_text("utf-8")


def test_a_table_of_image_paths_keeps_its_columns(pretrained_run, photos):
    paths = sorted(photos.rglob("*.png"))[:4]
    table = pd.DataFrame({"id": list("wxyz"), "file": [*paths[:3], "missing.png"]})
    found = keras_ensembles.load(pretrained_run).predict(table, keep_columns=["id", "file"])
    assert found["id"].tolist() == list("wxyz") and (found["error"] != "").tolist()[2:] == [0, 1]
