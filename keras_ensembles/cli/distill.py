"""Distil an ensemble for images into one small network, for deployment."""

from pathlib import Path

from absl import flags

from keras_ensembles.cli import common_flags, console


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    common_flags.define(values, str, "inputs", None, "Unlabelled images, as for predict.")
    common_flags.define(values, str, "output", None, "The new run's folder. Default: RUN-small.")
    text = "The run's labelled data, if it has moved."
    common_flags.define(values, str, "dataset", None, text)
    text = "The student network to fine-tune: a name or a folder. Default: mobilenetv3-large."
    common_flags.define(values, str, "student", None, text)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")
    inputs = common_flags.required_path(values, "inputs")
    output = Path(values.output or f"{run_dir.resolve()}-small").expanduser()

    from keras_ensembles.api.ensemble import load
    from keras_ensembles.report.summary import summary
    from keras_ensembles.storage.layout import REPORT

    with console.progress() as progress:
        student = load(run_dir).distill(
            inputs, output, dataset=values.dataset, student=values.student, progress=progress
        )
    print(summary(student.metrics), flush=True)
    print(f"Saved to {output}. Report: {output / REPORT}")
