import json
import re
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import pandas as pd
import pytest
import samples
from matplotlib.image import imread

from benchmarks import labelling
from keras_ensembles.execution.timing import Timing
from keras_ensembles.study import side_by_side

FLAGS = samples.ROOT / "flags"
TINY = """
--name=tiny
--title=Costs & 100% <gains>
--datasets=digits
--sizes=2,3
--runs=2
--row=1 x mlp-1-4 epochs=2
--budget=1 x mlp-2-4 epochs=2, 1 x mlp-1-8 epochs=2, 2 x mlp-1-4 epochs=2
"""


@pytest.fixture
def study(cli, tmp_path):
    def run(text, *flags):
        (tmp_path / "a.cfg").write_text(text)
        where = f"--flagfile={tmp_path}/a.cfg", f"--run_dir={tmp_path}/run", "--workers=0"
        return cli("study", *where, *flags)

    return run


def test_a_narrowed_study_shares_members_and_says_what_was_not_run(study, tmp_path):
    narrowed = "--model=mlp-1-4", "--samples_per_class=2"
    assert "tiny: 4 members to train" in study(TINY, *narrowed, "--dry_run")[1]
    assert not (tmp_path / "run").exists()
    assert study(TINY, *narrowed)[0] == 0
    assert len(samples.stored_weights(tmp_path / "run")) == 4
    assert "tiny: 0 members to train" in study(TINY, *narrowed)[1]

    table = pd.read_csv(tmp_path / "run/tiny.csv")
    assert table["status"].value_counts().to_dict() == {"not run": 6, "measured": 2}
    records = json.loads((tmp_path / "run/results.json").read_text())["records"].values()
    first_members = [100 * record["member_accuracies"][0] for record in records]
    expected = np.mean(first_members), np.std(first_members, ddof=1), 2
    assert table.loc[0, ["mean", "std", "runs"]].tolist() == pytest.approx(expected, abs=1e-3)
    assert r"Costs \& 100\%" in (tmp_path / "run/tiny.tex").read_text()
    assert r"\<gains\>" in (tmp_path / "run/tiny.md").read_text(encoding="utf-8")
    assert (tmp_path / "run/tiny.png").exists()

    status, _, errors = study(TINY, *narrowed, "--precision=" + other_precision(records))
    assert status == 2 and "other precision" in errors


def test_rows_of_two_networks_are_timed_side_by_side(study, tmp_path):
    rows = "".join(f"--row={n} x mlp-1-4+mlp-2-4 epochs=2\n" for n in (2, 3))
    text = f"--name=t\n--datasets=digits\n--sizes=2\n--runs=1\n--plot=time\n{rows}"
    assert "3 members to train" in study(text, "--model=mlp-2-4")[1]
    stored = json.loads((path := tmp_path / "run/results.json").read_text())
    (times,) = stored["records"]["digits N=2 times of t"]["seconds"].values()
    depths = set(map(len, samples.stored_weights(tmp_path / "run").values()))
    assert len(times) == len(depths) == 2
    times[:] = 10, 1
    path.write_text(json.dumps(stored))
    study(text, "--notrain")
    assert pd.read_csv(tmp_path / "run/t.csv")["seconds"].tolist() == [11, 21]


def test_recipes_that_differ_only_in_epochs_share_a_timing_trial(study, tmp_path, monkeypatch):
    trials = iter([Timing(1.0, 0, 0), Timing(5.0, 0, 0)])
    monkeypatch.setattr(side_by_side, "time_network", lambda *_: next(trials))
    rows = "".join(
        f"--row={row}\n" for row in ("mlp-1-4 epochs=2", "mlp-1-4 epochs=3", "mlp-2-4 epochs=2")
    )
    assert study(f"--name=t\n--datasets=digits\n--sizes=2\n--plot=time\n{rows}")[0] == 0
    assert pd.read_csv(tmp_path / "run/t.csv")["seconds"].tolist() == [2, 3, 10]


def other_precision(records):
    return ({"float32", "bfloat16"} - {record["precision"] for record in records}).pop()


def test_a_failed_cell_does_not_stop_the_rest(study, tmp_path):
    status, _, errors = study(TINY, "--model=mlp-1-4", "--runs=1", "--sizes=900,2")
    assert status == 1 and "N=900" in errors and "1 cells of tiny failed" in errors
    assert pd.read_csv(tmp_path / "run/tiny.csv")["runs"].tolist()[:2] == [0, 1]


def test_a_dry_run_needs_no_data(cli, tmp_path):
    flags = f"--flagfile={FLAGS}/table2a.cfg", "--model=vgg-5-32", f"--data_dir={tmp_path}"
    output = cli("study", *flags, f"--run_dir={tmp_path}/run", "--dry_run")[1]
    assert "table2a: 100 members to train" in output and not list(tmp_path.iterdir())


def test_published_numbers_have_their_own_cells(cli, tmp_path):
    assert (
        cli("study", f"--flagfile={FLAGS}/table1b.cfg", f"--run_dir={tmp_path}", "--notrain")[0]
        == 0
    )
    text = (tmp_path / "table1b.md").read_text(encoding="utf-8")
    assert "augmentation=none | 8 | not run | 0 | 29.54 ± 0.91 | – |" in text and "CNTK" in text


@pytest.mark.parametrize("name", sorted(path.stem for path in FLAGS.glob("*.cfg")))
def test_the_committed_tables_come_from_the_committed_results(cli, tmp_path, name, monkeypatch):
    # Profiling every network takes a minute, so the hours of what was not run are not compared.
    monkeypatch.setattr("keras_ensembles.study.claims.training_flops", lambda *_: 1.0)
    shutil.copy(samples.ROOT / "figures/results.json", tmp_path)
    assert (
        cli("study", f"--flagfile={FLAGS}/{name}.cfg", f"--run_dir={tmp_path}", "--notrain")[0] == 0
    )
    for file in (f"{name}.md", f"{name}.tex"):
        texts = ((folder / file).read_bytes() for folder in (tmp_path, samples.ROOT / "figures"))
        new, committed = (re.sub(rb"[\d,]+ . \./run", b"", text) for text in texts)
        assert new == committed
    for picture in tmp_path.glob("*.png"):  # Ink on the border is a label that was cut off.
        pixels = imread(picture)
        assert (pixels[[0, -1]] == 1).all() and (pixels[:, [0, -1]] == 1).all()
    assert "\n# Cost: " in (FLAGS / f"{name}.cfg").read_text(encoding="utf-8")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_run_all_works_from_anywhere_and_labels_a_quick_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHON", sys.executable)
    script = ["bash", samples.ROOT / "run_all.sh"]
    flags = "--quick", "table1b", "--run_dir=out"
    done = subprocess.run([*script, *flags], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for suffix in ("md", "csv", "tex"):
        text = (tmp_path / f"out/table1b.{suffix}").read_text(encoding="utf-8")
        assert "NOT THE PAPER'S PROTOCOL" in text and "Published" not in text
    done = subprocess.run([*script, "table9"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 2 and "table2a" in done.stderr


def test_the_study_of_a_folder_tests_on_half_of_it(cli, photos, tmp_path, no_augmented_duplicates):
    flags = f"--flagfile={FLAGS}/folder.cfg", f"--dataset={photos}", f"--run_dir={tmp_path}"
    small = "--samples_per_class=6", "--runs=1", "--epochs=1", "--model=resnet-8-16", "--members=1"
    status, _, errors = cli("study", *flags, *small, "--workers=0")
    (record,) = json.loads((tmp_path / "results.json").read_text())["records"].values()
    assert status == 0 and 18 * record["accuracies"][0] == pytest.approx(
        round(18 * record["accuracies"][0]), abs=1e-4
    ), errors
    assert cli("study", *flags, "--samples_per_class=7", "--workers=0")[0] != 0


def test_the_index_is_the_committed_one_and_does_not_overwrite_another_readme(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr("keras_ensembles.study.claims.training_flops", lambda *_: 1.0)
    figures = samples.ROOT / "figures"
    assert (figures / "README.md").read_bytes() == (figures / "verdicts.md").read_bytes()
    (tmp_path / "README.md").write_text("# Mine")
    assert cli("study", f"--flagfile={FLAGS}/verdicts.cfg", f"--run_dir={tmp_path}")[0] == 0
    assert (tmp_path / "README.md").read_text() == "# Mine"
    assert set(pd.read_csv(tmp_path / "verdicts.csv")["verdict"]) == {"not run"}


@pytest.fixture
def archive(tmp_path):
    """Writes one set in the layout of the official UCI archive."""
    (folder := tmp_path / "blobs").mkdir()
    labels = np.arange(40) % 2
    features = np.random.default_rng(0).normal(4 * labels[:, None], size=(40, 3))
    table = pd.DataFrame(features, columns=["f1", "f2", "f3"]).assign(clase=labels)
    table.to_csv(folder / "blobs_R.dat", sep="\t")
    facts = "n_entradas= 3\nn_clases= 2\nn_arquivos= 1\nfich1= blobs_R.dat\nn_patrons1= 40\n"
    (folder / "blobs.txt").write_text(facts)
    lines = [
        np.flatnonzero((np.arange(40) // 10 == f) == test) for f in range(4) for test in (0, 1)
    ]
    (folder / "conxuntos_kfold.dat").write_text("\n".join(" ".join(map(str, x)) for x in lines))
    with tarfile.open(tmp_path / "data.tar.gz", "w:gz") as packed:
        packed.add(folder, "blobs")
    return f"--data_dir={tmp_path}/data.tar.gz"


def test_the_uci_comparison_reads_the_archive(study, archive, tmp_path):
    text = "--name=uci\n--analysis=uci\n--runs=2\n--row=mlp-2-32 epochs=60"
    status, _, errors = study(text, archive)
    assert status == 0, errors
    ((*facts, forest, network, folds),) = pd.read_csv(tmp_path / "run/uci.csv").to_numpy()
    assert (facts, folds) == (["blobs", 40, True], 2) and min(forest, network) > 90


def test_the_comparison_for_tables_runs_every_method(study, archive, tmp_path):
    status, _, errors = study("--name=t\n--analysis=benchmarks.tables", archive)
    table = pd.read_csv(tmp_path / "run/t.csv")
    assert (
        status == 0 and len(table) == 4 and table.set_index("method")["accuracy"]["tuned"] > 0.85
    ), errors


@pytest.mark.parametrize("analysis", ["pretrained", "labelling"])
def test_the_studies_of_pretrained_members(study, tmp_path, monkeypatch, analysis):
    for name, value in {"_ROUNDS": 1, "_PER_ROUND": 4, "_NOISY_PER_CLASS": 10}.items():
        monkeypatch.setattr(labelling, name, value)
    folder = samples.write_class_folders(tmp_path / "shapes", 20)
    status, _, errors = study(
        f"--name=p\n--analysis=benchmarks.{analysis}\n--datasets={folder}\n--sizes=5"
    )
    assert status == 0, errors
    table = pd.read_csv(tmp_path / "run/p.csv")
    assert (
        table["examples"].tolist() == [30]
        if analysis == "pretrained"
        else table["labels"].tolist() == [15, 19] * 2
    )


def test_the_decorrelation_study(study, archive, tmp_path):
    text = "--name=d\n--analysis=decorrelation\n--datasets=blobs\n--row=mlp-2-32 epochs=60"
    status, _, errors = study(text, archive, "--subnetworks=3")
    assert status == 0, errors
    assert pd.read_csv(tmp_path / "run/d.csv")["outcome"].tolist() == ["decomposed"]


def test_the_simulated_example_reports_a_network_that_has_not_fitted(study, tmp_path):
    assert study("--name=s\n--analysis=simulated\n--row=mlp-1-4 epochs=1")[0] == 0
    assert "seed 0 not fitted" in (tmp_path / "run/s.md").read_text(encoding="utf-8")
    bayes = pd.read_csv(tmp_path / "run/s.csv").iloc[0]
    assert bayes["clean_accuracy"] == 100 and bayes["noisy_accuracy"] == pytest.approx(86, abs=1.5)
