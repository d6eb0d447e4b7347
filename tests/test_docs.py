"""Runs the examples of the docs, on generated data and with short recipes."""

import doctest
import inspect
import re
import shutil

import pandas as pd
import pytest
import samples

import keras_ensembles
from docs.scripts import make_reference
from docs.scripts.code_blocks import code_blocks
from examples import make_data
from keras_ensembles.fitting import members as fitting
from keras_ensembles.planning.recipes import tuned_images

PAGES = sorted([*samples.ROOT.glob("*.md"), *(samples.ROOT / "docs").rglob("*.md")])
# The tests have no CIFAR-10, so an experiment that is really run gets `run_all.sh --quick`'s flags.
QUICK = ["--dataset=digits", "--members=2", "--epochs=1", "--workers=0"]
# Whether a summary has these depends on the data, which is smaller here.
OPTIONAL_ROWS = {"Member weights", "One member alone", "Duplicates", "Left out"}


def commands(block):
    """Returns the arguments of each call of the command in an `sh` block."""
    calls = block.commands() if block.language == "sh" else []
    return [words[1:] for words in calls if words[0] == "keras-ensembles"]


def examples(page):
    blocks = code_blocks(page.read_text("utf-8"))
    return [block for block in blocks if block.language == "python" or commands(block)]


def form(output):
    """Returns what does not depend on the data: the headers of CSV tables and the rows' names."""
    headers = re.findall(r"^input,.*", output, re.M)
    overview = re.findall(r"^([A-Z][a-z ]+):  +\S", output, re.M)
    rows = re.findall(r"^  ([A-Z\d][\w% ]*?[A-Za-z])  +\S", output, re.M)
    percentages = ["two decimals"] if re.search(r"\d\.\d\d%", output) else []
    return {*headers, *overview, *rows, *percentages}


def test_an_outdated_output_has_another_form():
    recorded = "Classes:      a (3)\n  Accuracy           89.2%\ninput,label,error\n0,a,"
    assert form(recorded) == form(recorded.replace("89.2", "7.0").replace("a (3)", "b (9)"))
    for old, new in (("Accuracy", "Hit rate"), ("label,", ""), ("Classes", "Tags"), (".2", ".17")):
        assert form(recorded) != form(recorded.replace(old, new))


@pytest.fixture(scope="module")
def example_data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("example_data")
    make_data.main(folder, share=0.25)
    leaves = samples.plants(40).drop(columns="label")
    leaves = leaves.assign(rust=leaves["soil"] == "clay", miner=leaves.index % 2)
    leaves.to_csv(folder / "leaves.csv", index=False)
    paths = sorted(path.relative_to(folder) for path in folder.glob("more_photos/*/*"))
    doses = pd.DataFrame({"path": paths, "dose": [row / 4 for row in range(len(paths))]})
    doses.assign(label=[path.parent.name for path in paths]).to_csv(
        folder / "train.csv", index=False
    )
    doses[:2].to_csv(folder / "new.csv", index=False)
    return folder


@pytest.fixture
def workplace(example_data, tmp_path, monkeypatch):
    def open_the_page(app, server_socket, *_):
        """The real function would not return."""
        assert TestClient(app, "http://localhost").get("/").status_code == 200

    TestClient = pytest.importorskip("fastapi.testclient").TestClient
    monkeypatch.setattr("keras_ensembles.web.serving.server.run", open_the_page)
    monkeypatch.chdir(shutil.copytree(example_data, tmp_path / "tutorial"))
    (tmp_path / "flags").symlink_to(samples.ROOT / "flags")
    monkeypatch.setattr(tuned_images, "_MUON_STEPS", tuned_images._StepBudget(1, 20))
    monkeypatch.setattr(tuned_images.TunedImages, "networks", lambda *_: (("compact-7-2",), 2))
    monkeypatch.setattr(
        fitting, "resolve_workers", lambda settings, data: type(settings)(workers=0)
    )


@pytest.mark.parametrize(
    "page", [x for x in PAGES if any(examples(x))], ids=lambda x: f"{x.parent.name}/{x.name}"
)
def test_the_examples_run(page, workplace, cli):
    namespace, text = {"__name__": __name__}, page.read_text("utf-8")
    for module in ("onnxruntime", "ai_edge_litert"):
        if f"import {module}" in text or f"from {module}" in text:
            pytest.importorskip(module)
    for block in examples(page):
        if block.language == "python":
            exec(block.code, namespace)
        shown = ""
        for call in commands(block):
            extra = QUICK if call[0] == "study" and "--dry_run" not in call else []
            status, output, errors = cli(
                *call, *(["--port=0"] if call[0] in ("serve", "label") else extra)
            )
            assert status == 0, (call, errors)
            shown += errors + output
        if block.output_span and block.language == "sh":
            recorded = form(text[slice(*block.output_span)])
            assert recorded - OPTIONAL_ROWS == form(shown) - OPTIONAL_ROWS, block.code


def test_the_docstring_examples_hold():
    modules = {inspect.getmodule(getattr(keras_ensembles, n)) for n in keras_ensembles.__all__}
    failed, tried = map(sum, zip(*map(doctest.testmod, modules), strict=True))
    assert tried and not failed


def test_the_reference_is_that_of_the_code():
    for path, text in make_reference.pages().items():
        assert path.read_text("utf-8") == text, "Run python -m docs.scripts.make_reference."


@pytest.mark.parametrize("page", PAGES, ids=lambda page: f"{page.parent.name}/{page.name}")
def test_links_lead_somewhere_and_outputs_are_recorded(page):
    text = page.read_text("utf-8")
    targets = re.findall(r"\]\((?!http)([^)#]+)", re.sub(r"```.*?```", "", text, flags=re.S))
    assert [target for target in targets if not (page.parent / target).exists()] == []
    assert "```text\n```" not in text
