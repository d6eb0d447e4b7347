"""Runs the examples of the docs, on generated data and with short recipes."""

import doctest
import inspect
import re
import shlex

import pandas as pd
import pytest
import samples
from absl import flags
from PIL import Image

import keras_ensembles
from keras_ensembles.cli import main
from keras_ensembles.ensemble.recipes import tuned_images
from keras_ensembles.runs import fitting

PAGES = [samples.ROOT / "README.md", *sorted((samples.ROOT / "docs").glob("*.md"))]


def examples(page):
    """Python blocks, and the lines of `sh` blocks that call the command."""
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S):
        if language == "python":
            yield code
        else:
            lines = code.replace("\\\n", " ").splitlines()
            calls = (line for line in lines if line.startswith("keras-ensembles "))
            yield from (shlex.split(line, comments=True)[1:] for line in calls)


@pytest.fixture
def workplace(tmp_path, monkeypatch):
    monkeypatch.setattr(
        keras_ensembles.Ensemble, "serve", lambda *_, **__: None
    )  # It would not end.
    monkeypatch.setattr("keras_ensembles.runs.labelling.command.label", lambda *_, **__: None)
    monkeypatch.chdir(tmp_path)
    names = ("cat", "dog", "owl")
    samples.write_class_folders(tmp_path / "photos", per_class=5, names=names, size=(24, 24))
    samples.write_class_folders(tmp_path / "checked", per_class=2, first_seed=99, names=names)
    (tmp_path / "new").mkdir()
    Image.fromarray(samples.picture(0, 500)).save(tmp_path / "new" / "a.jpg")
    samples.plants().rename(columns={"label": "species"}).to_csv("plants.csv", index=False)
    samples.plants(6, seed=1).drop(columns="label").to_csv("new_plants.csv", index=False)
    for new, rows in {"": 40, "new_": 4}.items():
        samples.houses(rows, 0).to_csv(f"{new}houses.csv", index=False)
        messages = pd.DataFrame({"message": samples.messages(rows, rows)})
        messages.assign(label=messages.index % 3).to_csv(f"{new}messages.csv", index=False)
        leaves = samples.plants(rows).drop(columns="label")
        leaves.assign(rust=leaves["soil"] == "clay", miner=leaves.index % 2).to_csv(
            f"{new}leaves.csv", index=False
        )
    paths = sorted(path.relative_to(tmp_path) for path in tmp_path.glob("photos/*/*"))
    doses = pd.DataFrame({"path": paths, "dose": [row / 4 for row in range(len(paths))]})
    doses.assign(label=[path.parent.name for path in paths]).to_csv("train.csv", index=False)
    doses[:2].to_csv("new.csv", index=False)
    (tmp_path / "flags").symlink_to(samples.ROOT / "flags")
    monkeypatch.setattr(tuned_images, "_MUON_STEPS", tuned_images._StepBudget(1, 20))
    monkeypatch.setattr(tuned_images.TunedImages, "networks", lambda *_: (("compact-7-2",), 2))
    monkeypatch.setattr(
        fitting, "resolve_workers", lambda settings, data: type(settings)(workers=0)
    )


@pytest.mark.parametrize("page", [p for p in PAGES if any(examples(p))], ids=lambda p: p.name)
def test_the_examples_run(page, workplace, cli):
    namespace = {}
    for module in ("tf2onnx", "ai_edge_litert") * (page.name in ("deploying.md", "text.md")):
        pytest.importorskip(module)
    for example in examples(page):
        if isinstance(example, str):
            exec(example, namespace)
        else:
            status, _, errors = cli(*example)
            assert status == 0, (example, errors)


def test_the_docstring_examples_hold():
    modules = {inspect.getmodule(getattr(keras_ensembles, n)) for n in keras_ensembles.__all__}
    failed, tried = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert tried and not failed


def test_the_reference_names_every_flag_and_python_name():
    reference = (samples.ROOT / "docs" / "reference.md").read_text("utf-8")
    for command in main.COMMANDS:
        values = flags.FlagValues()
        main._command(command).define(values)
        assert [name for name in values if not re.search(rf"--(no)?{name}\b", reference)] == []
    assert [name for name in keras_ensembles.__all__ if f"`{name}" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r'(?<!")\]\((?!http)([^)#]+)', page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
