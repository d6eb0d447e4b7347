"""What a notebook shows of a run, and of the package."""

import inspect

import pytest

import keras_ensembles
from keras_ensembles import InputError
from keras_ensembles.config.settings import FLAGS


def test_each_figure_of_the_report_can_be_drawn(image_run):
    ensemble = keras_ensembles.load(image_run)
    names = ensemble.plot_names
    assert {"confusion_matrix", "training_history", "heat_maps", "augmentation"} <= set(names)
    assert all(ensemble.plot(name).axes for name in names)
    counts = ensemble.plot("confusion_matrix").axes[0].texts
    assert sum(int(count.get_text()) for count in counts) == ensemble.metrics["examples"]
    with pytest.raises(InputError, match=r"no plot 'residuals'\. Choose from: reliability"):
        ensemble.plot("residuals")


def test_the_reprs_have_the_result_and_keep_names_as_text(kernel_run):
    ensemble = keras_ensembles.load(kernel_run)
    assert f"accuracy={ensemble.metrics['accuracy']:.4g}" in repr(ensemble)
    ensemble.metrics["shortcuts"] = ["<script>"]
    page = ensemble._repr_html_()
    assert f"{ensemble.metrics['accuracy']:.1%}" in page
    assert "&lt;script&gt;" in page and "<script>" not in page


def test_train_lists_every_setting_with_its_default():
    parameters = inspect.signature(keras_ensembles.train).parameters
    for name, field in FLAGS.items():
        assert parameters[name].default == field.default
        assert f" {name}: " in keras_ensembles.train.__doc__


def test_every_public_function_documents_its_arguments():
    values = [getattr(keras_ensembles, name) for name in keras_ensembles.__all__]
    members = (x for value in filter(inspect.isclass, values) for x in inspect.getmembers(value))
    values += [value for name, value in members if not name.startswith(("_", "set_"))]
    for function in filter(inspect.isfunction, values):
        if function.__module__.startswith("keras_ensembles"):
            names = inspect.signature(function).parameters.keys() - {"self"}
            assert [x for x in names if f"{x}:" not in function.__doc__] == [], function
