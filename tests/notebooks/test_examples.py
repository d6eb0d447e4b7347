"""Executes the example notebooks in a real kernel, which they share to import TensorFlow once."""

import shutil

import pytest
import samples

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
pytest.importorskip("ipykernel")

NOTEBOOKS = sorted((samples.ROOT / "examples").glob("*.ipynb"))
# The kernel gets made-up weights and less data, and starts no other process.
SETUP = """
import functools, tempfile, types
import keras_ensembles
keras_ensembles.train
import make_data
from keras_ensembles.encoders.backbones import loading
from keras_ensembles.encoders.text import encoder
from keras_ensembles.fitting import baseline
from keras_ensembles.execution.worker import answer
from keras_ensembles.fitting import members as fitting

tempfile.tempdir = {folder!r}
assert loading.DEFAULT_BACKBONES and loading.DEFAULT_LARGE_BACKBONE and encoder.DEFAULT_ENCODER
loading.DEFAULT_BACKBONES, encoder.DEFAULT_ENCODER = [{backbone!r}], {sentence_encoder!r}
loading.DEFAULT_LARGE_BACKBONE = {large!r}
make_data.main = functools.partial(make_data.write_images, share=0.2)
fitting.resolve_workers = lambda settings, data: type(settings)(workers=0)
baseline._TREES = baseline._FEWER_TREES = 10
inline = types.SimpleNamespace(ask=answer, close=lambda: None)
baseline.LocalWorker = lambda *_, inline=inline, **__: inline
"""
PAGES = """
import importlib.util, urllib.request
if importlib.util.find_spec("fastapi"):
    for page in ensemble.serve(port=0), keras_ensembles.label(
        folder / "unlabelled", folder / "labels.csv", port=0, use_names=False
    ):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        assert direct.open(page.url).status == 200
        page.stop()
"""


def test_the_notebooks_run_quietly_and_show_their_results(
    tmp_path, backbones, sentence_encoder, zero_shot_checkpoint, monkeypatch
):
    monkeypatch.delenv("TF_CPP_MIN_LOG_LEVEL")
    # Under pytest, the kernel would not show what is written to its file descriptors.
    monkeypatch.delenv("PYTEST_CURRENT_TEST")
    monkeypatch.setenv("PYTHONPATH", str(samples.ROOT))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    shutil.copy(samples.ROOT / "examples/make_data.py", tmp_path)
    paths = {"folder": tmp_path, "backbone": backbones[0], "sentence_encoder": sentence_encoder}
    paths["large"] = zero_shot_checkpoint
    code = nbformat.v4.new_code_cell
    cells = [code(SETUP.format(**{name: str(path) for name, path in paths.items()}))]
    assert len(NOTEBOOKS) == 3
    for path in NOTEBOOKS:
        own = [x.source for x in nbformat.read(path, 4).cells if x.cell_type == "code"]
        assert '"output_type"' not in path.read_text("utf-8")
        cells += map(code, ["%reset -f", *own, *[PAGES] * (path.stem == "photos")])

    notebook = nbformat.v4.new_notebook(cells=cells)
    nbclient.NotebookClient(notebook, timeout=300).execute(cwd=tmp_path)

    outputs = [output for cell in notebook.cells for output in cell.outputs]
    assert [x.text for x in outputs if x.get("name") == "stderr"] == []
    shown = [output.get("data", {}) for output in outputs]
    assert sum("image/png" in data for data in shown) == 3
    assert sum("<strong>Ensemble</strong>" in data.get("text/html", "") for data in shown) == 2
    # Each of the three calls of `train`, and `compare`, draws one bar and clears it at the end.
    bars = [x.data["text/html"] for x in outputs if x.output_type == "display_data"]
    assert bars == [""] * 4
