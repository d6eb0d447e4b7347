import re

import pandas as pd
import pytest
import samples

from keras_ensembles.study import claims_overview, gap, outputs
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
        ([2.0, 2.01], "undecided"),  # Student's t would decide it, but two runs are too few.
        ([-2.0, -2.01], "undecided"),
        ([2.0, 3.0, 2.5], "reproduced"),
        ([1.0, 1.0, 2.6], "undecided"),  # Two standard errors would decide it.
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
    assert "| contradicted |" not in page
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


def test_the_index_has_headlines_and_the_cost_of_what_was_not_run(tmp_path, monkeypatch, cli):
    monkeypatch.setattr("keras_ensembles.study.claims.training_flops", lambda *_: 150e12)
    for size, deep in {10: [20, 21, 22], 50: [19]}.items():
        stored(tmp_path, "cifar10", size, {"20 x resnet-8-16": [25, 27, 29], "resnet-110-16": deep})
    assert (
        cli("study", f"--flagfile={samples.ROOT}/flags/verdicts.cfg", f"--run_dir={tmp_path}")[0]
        == 0
    )
    page = (tmp_path / "README.md").read_text("utf-8")
    assert page.splitlines()[6].endswith("N = 10: reproduced (+6.00 ± 2.48, n = 3).")
    assert "N = 50: undecided (+6.00, n = 1) | reproduced (+6.17 ± 1.90, n = 3) |" in page
    # Five runs of three small networks, a deep one and a wide one, at three sizes.
    assert "| table2d | stanford_dogs at N = 10, 50, 100 | 75 | ./run_all.sh table2d |" in page


@pytest.fixture
def index(tmp_path, monkeypatch, cli):
    """Builds the index from the results in `tmp_path`, and returns its text."""
    monkeypatch.setattr("keras_ensembles.study.claims.training_flops", lambda *_: 1.0)

    def build():
        flagfile = f"--flagfile={samples.ROOT}/flags/verdicts.cfg"
        assert cli("study", flagfile, f"--run_dir={tmp_path}")[0] == 0
        return (tmp_path / "README.md").read_text("utf-8")

    return build


def test_two_runs_give_no_verdict_and_no_interval(tmp_path, cli, index):
    stored(tmp_path, "cifar10", 10, {"20 x resnet-8-16": [30, 31.01], "resnet-110-16": [25, 26]})
    flags = f"--flagfile={samples.ROOT}/flags/table2a.cfg", f"--run_dir={tmp_path}", "--notrain"
    assert cli("study", *flags)[0] == 0
    table = (tmp_path / "table2a.md").read_text("utf-8")
    assert "| undecided |" in table and "| reproduced |" not in table
    page = index()
    assert re.search(r"N = 10: undecided \(\+5\.0\d, n = 2\)", page)
    assert "at least three runs" in table and "at least three runs" in page
    half_widths = outputs.half_interval(pd.Series([1.0] * 4), pd.Series([0, 1, 2, 3]))
    assert half_widths.isna().tolist() == [True, True, True, False]


def test_the_index_opens_with_a_summary_and_a_figure(tmp_path, index):
    """The paper has 27.64 for the deep VGG at N = 10, and 26.06 for the deep ResNet."""
    runs = {
        "vgg-9-32": [25.64, 26.64, 27.64],
        "vgg-5-76": [20.0, 21.1, 22.0],  # It is clearly behind the deep VGG, against the paper.
        "5 x vgg-5-32": [30.0, 31.1, 32.0],  # It is clearly ahead of both.
        "resnet-110-16": [23.06],
        "resnet-8-72": [25.0],  # It is ahead of the deep ResNet, in a single run.
    }
    results = stored(tmp_path, "cifar10", 10, runs)
    _, summary, figure, headlines, *_ = index().split("\n\n")
    assert "measure 4 of the papers'" in summary and "the paper's way in 3 of them" in summary
    assert "2 reproduced, 1 contradicted and 1 undecided" in summary
    assert "1 have fewer than 3 runs" in summary
    accuracies = gap.distinct_cells(results)
    assert "measure 5 of the ensembles paper's 145" in summary
    assert f"{-accuracies['gap'].mean():.1f} points below" in summary
    assert figure == "![verdicts](verdicts.png)" and (tmp_path / "verdicts.png").exists()
    assert len(headlines.splitlines()) == 5

    measured = [claim for claim in all_claims(results) if len(claim.leads)]
    leads_panel, accuracy_panel = claims_overview.plot(measured, accuracies).axes
    assert sorted(bar.has_xerr for bar in leads_panel.containers) == [False, True, True, True]
    _, points = accuracy_panel.lines
    assert [27.64, 26.64] in points.get_xydata().round(2).tolist()


def test_an_index_without_results_has_no_figure(tmp_path, index):
    page = index()
    assert "has been measured yet" in page and ".png" not in page
    assert not (tmp_path / "verdicts.png").exists()
