"""Every command, for each kind of input and target."""

import json

import pandas as pd

# Each target's figure, and a level that guessing does not reach.
FIGURES = {
    "class": ("accuracy", 0.6),
    "number": ("r2", 0.3),
    "tags": ("mean_average_precision", 0.7),
}
OUTPUT_COLUMNS = {
    "class": ["label", "confidence", "prediction_set"],
    "number": ["prediction", "lower", "upper"],
    "tags": ["labels", "probability_odd", "probability_some"],
    "anomaly": ["anomaly_score", "anomalous"],
}


def test_the_whole_life_of_a_run(case, cli, real_plots, tmp_path):
    def command(name, *flags):
        status, output, errors = cli(name, f"--run_dir={case.run_dir}", *flags)
        assert status == 0, errors
        return output

    ensemble, new = case.ensemble, case.new
    assert ensemble.metrics["target"] == ensemble.plan.target.value == case.target
    assert all(x.value is not None and x.reason for x in ensemble.plan.decisions.values())
    assert len(pd.read_csv(case.run_dir / "held_out.csv")) == 60

    command("predict", f"--inputs={new}", f"--output={tmp_path / 'predictions.csv'}")
    predictions = pd.read_csv(tmp_path / "predictions.csv")
    assert len(predictions) == 24
    assert {"unfamiliar", "error", *OUTPUT_COLUMNS[case.target]} <= set(predictions)

    page = tmp_path / "evaluation.html"
    found = json.loads(command("evaluate", f"--dataset={new}", "--json", f"--output={page}"))
    assert found["shifted"] is False
    if case.target == "anomaly":
        assert found["false_alarm_rate"] < 0.2
    else:
        figure, least = FIGURES[case.target]
        assert found[figure] > least and ensemble.metrics[figure] > least
        for path in (page, case.run_dir / "report.html"):
            assert "so it is clearly better" in path.read_text("utf-8")

    assert len(ensemble.suggest(new, 4)) == 4
    assert len(ensemble.explain(tmp_path / "why", new))
