"""Label images or rows in a browser, the most useful first, and train a model on them."""

from absl import flags

from keras_ensembles.cli import common_flags
from keras_ensembles.data.schema import POOL_SETTINGS


def define(values: flags.FlagValues) -> None:
    common_flags.define(values, str, "inputs", None, "A folder of images, or a table.")
    common_flags.define(
        values, list, "classes", [], "The class names. More can be added on the page."
    )
    common_flags.define(values, str, "output", "labels.csv", "The CSV to write, or to continue.")
    common_flags.define(values, str, "run_dir", None, "A run whose classes and encoder are used.")
    common_flags.define(values, int, "port", 8000, "The port to listen on. 0 picks a free one.")
    common_flags.define_settings(values, (*POOL_SETTINGS, "use_names", "target"))


def run(values: flags.FlagValues) -> None:
    inputs = common_flags.required_path(values, "inputs")
    settings = common_flags.given_settings(values)

    from keras_ensembles.web.labelling.command import label

    label(
        inputs, values.output, values.classes, run_dir=values.run_dir, port=values.port, **settings
    )
