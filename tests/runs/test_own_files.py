"""No command removes or replaces a file that the package did not write."""

import itertools
import shutil

import numpy as np
import pytest
import samples

FOLDERS = (
    *("", "members", "compiled", "decomposition", "earlier_exports", "earlier_exports/1"),
    *(".next", ".next/members", ".ready", ".checkpoints", ".checkpoints/members", ".partial-x"),
)
# Some of these look like the package's own names.
NAMES = (
    *("notes.txt", "data.csv", "0123456789abcdef0123.npz", "model.onnx", "my.keras", "a.png"),
    *("subnetwork_7.keras", "deep/er/config.json", "0001-a.heat.png"),
)
# A command may refuse to go on where it needs one of these names.
TAKEN_NAMES = (
    *("config.json", "metrics.json", "ensemble.keras", "uncertainty.npz", "report.html"),
    *("held_out.csv", "evaluation.html", "ensemble.onnx", "saved_model/saved_model.pb", ".lock"),
    *("decomposition/decomposition.png", ".next/metrics.json", "importance.csv", "out.csv"),
)


def plant(roots, names):
    planted = {}
    for root, name in itertools.product(roots, names):
        if not (path := root / name).exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(planted.setdefault(path, f"The user's {name}".encode()))
    return planted


def assert_whole(planted):
    assert planted and {path: path.read_bytes() for path in planted} == planted


def commands(table, folder):
    run, tiny = f"--run_dir={folder}", ["--recipe=paper", "--model=mlp-2-16", "--folds=2"]
    train = ["train", run, f"--dataset={table}", *tiny, "--epochs=150", "--learning_rate=0.02"]
    return [
        [*train, "--members=2"],
        ["export", run, "--format=onnx"],
        ["export", run],
        ["decompose", run, "--subnetworks=2"],
        ["evaluate", run, f"--dataset={table}"],
        ["predict", run, f"--inputs={table}", f"--output={folder / 'out.csv'}"],
        ["explain", run, f"--output={folder}"],
        ["report", run],
        [*train, "--members=3"],
        [*train, "--members=2", "--seed=1", "--overwrite"],
    ]


def test_every_command_leaves_the_files_in_its_folders(cli, tmp_path):
    planted = plant([tmp_path / x for x in FOLDERS], NAMES)
    table = tmp_path / "members" / "plants.csv"
    samples.plants(30).to_csv(table, index=False)
    planted[table] = table.read_bytes()
    for command in commands(table, tmp_path):
        status, _, errors = cli(*command)
        # `explain` replaces a whole folder, so it refuses one with other files.
        assert status == (2 if command[0] == "explain" else 0), errors
        assert_whole(planted)


@pytest.mark.parametrize("seed", range(3))
def test_a_file_under_one_of_the_packages_names_is_left_too(
    cli, table_run, table_file, tmp_path, seed
):
    shutil.copytree(table_run, tmp_path, dirs_exist_ok=True)
    names = np.random.default_rng(0).permutation(TAKEN_NAMES)[seed::3]
    for name in names:
        (tmp_path / name).unlink(missing_ok=True)
    planted = plant([tmp_path], names)
    for command in commands(table_file, tmp_path):
        assert cli(*command)[0] in (0, 2)
        assert_whole(planted)


def test_distill_and_study_leave_the_files_in_their_folders(
    cli, pretrained_run, backbones, tmp_path, monkeypatch
):
    planted = plant([tmp_path / "small" / x for x in FOLDERS], NAMES)
    inputs = samples.write_class_folders(tmp_path / "small" / "members" / "new", 10, 900)
    planted |= {path: path.read_bytes() for path in inputs.rglob("*.png")}
    monkeypatch.setattr("keras_ensembles.distillation.distill._IMAGE_SIZE_LIMITS", (32, 32))
    flags = f"--inputs={inputs}", f"--output={tmp_path / 'small'}", f"--student={backbones[0]}"
    status, _, errors = cli("distill", f"--run_dir={pretrained_run}", *flags)
    assert status == 0, errors

    shutil.copytree(samples.ROOT / "tests/fixtures/version_1", tmp_path / "old")
    monkeypatch.chdir(tmp_path / "old")
    planted |= plant([tmp_path / "old" / "study" / x for x in FOLDERS], NAMES)
    assert cli("study", "--flagfile=study.cfg")[0] == 0
    assert_whole(planted)
