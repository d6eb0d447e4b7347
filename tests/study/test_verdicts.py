import pandas as pd
import pytest
import samples

from keras_ensembles.study import gap
from keras_ensembles.study.accuracy import record_key
from keras_ensembles.study.experiment import Row
from keras_ensembles.study.paper_claims import all_claims
from keras_ensembles.study.results import Results
from keras_ensembles.study.verdicts import verdict


def stored(folder, dataset, size, accuracies):
    results = Results(folder)
    for text, by_seed in accuracies.items():
        row = Row.parse(text)
        for seed, percent in enumerate(by_seed):
            record = {
                "members": row.members,
                "accuracies": [percent / 100] * row.members,
                "diverged_members": [],
                "seconds": [1.0],
            }
            results.put(record_key(dataset, row, size, seed), record)
    return results


@pytest.mark.parametrize(
    ("leads", "expected"),
    [
        ([], "not run"),
        ([2.0], "undecided"),
        ([2.0, 3.0, 2.5], "reproduced"),
        ([1.0, 1.0, 2.6], "undecided"),  # Two standard errors would call it.
        ([-2.0, -3.0, -2.5], "contradicted"),
        ([2.0, -1.0, 1.0], "undecided"),
    ],
)
def test_verdicts(leads, expected):
    assert verdict(pd.Series(leads, dtype=float)) == expected


def test_agreeing_with_the_papers_exception_reproduces_it(cli, tmp_path):
    """At N = 250, the paper's wide network has 66.38 and its ensemble 65.56."""
    runs = {"resnet-8-72": [66, 67, 68], "20 x resnet-8-16": [65, 66.1, 66.9]}
    results = stored(tmp_path, "cifar100", 250, runs)
    flags = f"--flagfile={samples.ROOT}/flags/table2b.cfg", f"--run_dir={tmp_path}", "--notrain"
    assert cli("study", *flags)[0] == 0
    claim = "Wide (1 × resnet-8-72) beats ensemble (20 × resnet-8-16)"
    page = (tmp_path / "table2b.md").read_text(encoding="utf-8")
    assert f"| 250 | {claim} | +1.00 | 3 | +0.82 | reproduced |" in page
    assert "contradicted" not in page
    assert {table for _, table, _, leads, _ in all_claims(results) if len(leads)} == {"figure1"}


def test_the_index_pairs_runs_across_tables(tmp_path):
    runs = {
        "resnet-110-16": [20, 30, 40],
        "resnet-110-16 augmentation=aggressive": [23, 32],
        "resnet-8-72": [25],
    }
    claims = all_claims(stored(tmp_path, "cifar10", 10, runs))
    found = {
        (table, text): leads.round(3).tolist() for text, table, _, leads, _ in claims if len(leads)
    }
    assert found == {
        ("table2a", "On cifar10, the wide resnet-8-72 beats the deep resnet-110-16"): [5],
        ("table4", "On cifar10, aggressive augmentation helps 1 × resnet-110-16"): [3, 2],
    }


def test_the_gap_counts_a_cell_of_two_tables_once(tmp_path):
    """The paper has 26.06 for the ResNet in Tables 2a and 5a, and 27.64 for the VGG in 2a."""
    runs = {"resnet-110-16": [22.06, 24.06], "vgg-9-32": [28.64]}
    table = gap.by_table(stored(tmp_path, "cifar10", 10, runs)).set_index("Table")
    assert table.loc["table2a"].tolist() == ["2 of 24", "1", "-1.00", "-3.00", "+1.00"]
    assert table.loc["table5a"].tolist() == ["1 of 36", "1", "-3.00", "-3.00", "-3.00"]
    assert table.iloc[-1].tolist() == ["2 of 145", "1", "-1.00", "-3.00", "+1.00"]
    assert table.loc["table4"].tolist() == ["0 of 12", "–", "–", "–", "–"]


def test_the_index_opens_with_the_headlines_and_prices_what_was_not_run(tmp_path, monkeypatch, cli):
    monkeypatch.setattr("keras_ensembles.study.claims.training_flops", lambda *_: 150e12)
    for size, deep in {10: [20, 21, 22], 50: [19]}.items():
        stored(tmp_path, "cifar10", size, {"20 x resnet-8-16": [25, 27, 29], "resnet-110-16": deep})
    assert (
        cli("study", f"--flagfile={samples.ROOT}/flags/verdicts.cfg", f"--run_dir={tmp_path}")[0]
        == 0
    )
    page = (tmp_path / "README.md").read_text("utf-8")
    assert page.splitlines()[2].endswith("N = 10: reproduced (+6.00 ± 2.48, n = 3).")
    assert "N = 50: undecided (+6.00, n = 1) | reproduced (+6.17 ± 1.90, n = 3) |" in page
    # Five runs of three small networks, a deep one and a wide one, at three sizes.
    assert "| table2d | stanford_dogs at N = 10, 50, 100 | 75 | ./run_all.sh table2d |" in page
