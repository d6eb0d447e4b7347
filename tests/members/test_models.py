import functools
import math
from importlib import resources

import keras
import numpy as np
import pandas as pd
import pytest

from keras_ensembles import InputError, average_members, build_member, count_flops
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.members.networks.flops import cost_and_alternatives, paper_mflops

SHAPES = {
    "cifar10": ((32, 32, 3), 10),
    "cifar100": ((32, 32, 3), 100),
    "svhn": ((32, 32, 3), 10),
    "stanford_dogs": ((224, 224, 3), 120),
}


def test_all_28_cells_of_table_3_come_out_of_the_built_models():
    path = resources.files("keras_ensembles.study") / "published.csv"
    table = pd.read_csv(path, dtype=str).query("table == 'table3'")
    assert len(table) == 28
    for dataset, row, printed in table[["dataset", "row", "mean"]].to_numpy():
        name = ModelName.parse(row.split()[-1])
        with keras.StatelessScope(initialize_variables=False):  # Shapes are enough, and quick.
            figure = paper_mflops(build_member(str(name), *SHAPES[dataset]), name.family)
        scale = 10 ** len(printed.partition(".")[2])
        assert math.floor(figure * scale) == round(float(printed) * scale), (dataset, row)


@pytest.mark.parametrize(
    ("model", "mflops"), [("resnet-8-16", 25.0), ("vgg-5-32", 30.1), ("densenet-bc-16-12", 39.9)]
)
def test_the_profiler_agrees_with_a_count_of_multiply_adds(model, mflops):
    assert mflops <= count_flops(build_member(model, (32, 32, 3), 10)) / 1e6 < 1.05 * mflops


def test_the_budget_of_a_deep_network_buys_the_papers_rivals():
    costs = cost_and_alternatives(ModelName.parse("resnet-26-16"), 1, (32, 32, 3), 10)
    assert costs["equal_ensemble"]["members"] in (4, 5)
    assert costs["equal_wide"]["model"] in ("resnet-8-34", "resnet-8-35", "resnet-8-36")


@pytest.mark.parametrize(
    "model", ["resnet-8-2", "vgg-9-2", "densenet-bc-10-2", "compact-10-2", "edges-7-2"]
)
def test_families_take_tiny_oblong_grey_images(model):
    assert build_member(model, (4, 7, 1), 3)(np.zeros((2, 4, 7, 1))).shape == (2, 3)


@pytest.mark.parametrize(
    ("head", "apply"),
    [
        ("softmax", lambda z: np.exp(z) / np.exp(z).sum(-1, keepdims=True)),
        ("l2", lambda z: z / np.linalg.norm(z, axis=-1, keepdims=True)),
    ],
)
def test_the_ensemble_averages_after_the_head(head, apply):
    members = [build_member("mlp-1-4", (5,), 3) for _ in range(3)]
    rows = np.random.default_rng(0).normal(size=(6, 5)).astype(np.float32)
    expected = functools.reduce(np.add, (apply(member(rows).numpy()) for member in members)) / 3
    np.testing.assert_allclose(average_members(members, head)(rows), expected, atol=1e-5)


def test_members_of_different_shapes_are_refused():
    with pytest.raises(InputError, match="one input shape"):
        average_members([build_member("mlp-1-4", (5,), classes) for classes in (2, 3)])
