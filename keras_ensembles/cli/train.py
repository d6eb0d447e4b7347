"""Train an ensemble on a named data set, a folder of images, an .npz file or a table."""

from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags, console


def define(values: flags.FlagValues) -> None:
    text = "digits, cifar10, cifar100, svhn, stanford_dogs, another TFDS name, or a path."
    common_flags.define(values, str, "dataset", "digits", text)
    common_flags.define(
        values, str, "run_dir", None, "Where the run is kept. Default: runs/DATASET."
    )
    common_flags.define_settings(values)
    text = "Replace the run in --run_dir. It stays usable until the new one is complete."
    common_flags.define(values, bool, "overwrite", False, text)


def run(values: flags.FlagValues) -> None:
    settings = common_flags.given_settings(values)
    run_dir = Path(values.run_dir or Path("runs", Path(values.dataset).resolve().stem)).expanduser()

    from keras_ensembles.api.training import train
    from keras_ensembles.report.page import write_report
    from keras_ensembles.report.summary import summary

    with console.progress() as progress:
        ensemble = train(
            values.dataset, run_dir, progress=progress, overwrite=values.overwrite, **settings
        )
    print(summary(ensemble.metrics), flush=True)
    print(f"Saved to {run_dir}. Report: {write_report(run_dir)}")
