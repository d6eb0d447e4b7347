"""Train an ensemble on a named data set, a folder of images, an .npz file or a table."""

from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags, console


def define(values: flags.FlagValues) -> None:
    text = "digits, cifar10, cifar100, svhn, stanford_dogs, another TFDS name, a path, or A,B."
    common_flags.define(values, str, "dataset", "digits", text)
    common_flags.define(
        values, str, "run_dir", None, "Where the run is kept. Default: runs/DATASET."
    )
    common_flags.define_settings(values)
    common_flags.define_rules(values)
    text = "Plan again, and replace the run in --run_dir once the new one is complete."
    common_flags.define(values, bool, "overwrite", False, text)
    text = "Print how the data is read and what would be trained. Nothing is written."
    common_flags.define(values, bool, "dry_run", False, text)


def run(values: flags.FlagValues) -> None:
    settings = common_flags.given_rules(values) | common_flags.given_settings(values)
    run_dir = Path(
        values.run_dir or Path("runs", Path(values.dataset.split(",")[0]).resolve().stem)
    ).expanduser()

    from keras_ensembles.api.training import train
    from keras_ensembles.report.summary import summary
    from keras_ensembles.storage.layout import REPORT

    options = {"overwrite": values.overwrite, "dry_run": values.dry_run}
    with console.progress() as progress:
        result = train(values.dataset, run_dir, progress=progress, **options, **settings)
    if values.dry_run:
        print(result)
    else:
        print(summary(result.metrics), f"Saved to {run_dir}. Report: {run_dir / REPORT}", sep="\n")
