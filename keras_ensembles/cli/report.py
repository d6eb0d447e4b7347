"""Regenerate a run's HTML report."""

from absl import flags

from keras_ensembles.cli import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")

    from keras_ensembles.report.page import write_report

    print(f"Wrote {write_report(run_dir)}")
