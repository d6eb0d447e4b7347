"""Label images or rows on a page, the most useful first, into a file for train."""

from absl import flags

from keras_ensembles.cli import common_flags
from keras_ensembles.data.schema import POOL_SETTINGS


def define(values: flags.FlagValues) -> None:
    common_flags.define(values, str, "inputs", None, "A folder of images, or a table.")
    common_flags.define(values, list, "classes", [], "Their names. The page can add more.")
    common_flags.define(values, str, "output", "labels.csv", "The CSV to write, or to go on with.")
    common_flags.define(values, str, "run_dir", None, "A run that lends its classes and encoder.")
    common_flags.define(values, int, "port", 8000, "With 0, any free one.")
    common_flags.define_settings(values, (*POOL_SETTINGS, "use_names"))


def run(values: flags.FlagValues) -> None:
    inputs, settings = (
        common_flags.required_path(values, "inputs"),
        common_flags.given_settings(values),
    )

    from keras_ensembles.runs.labelling.command import label

    label(
        inputs, values.output, values.classes, run_dir=values.run_dir, port=values.port, **settings
    )
