"""Answer HTTP requests, and show a page to try the model on."""

from absl import flags

from keras_ensembles.cli import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "The address to listen on. Beyond this machine, clients need a token."
    common_flags.define(values, str, "host", "127.0.0.1", text)
    common_flags.define(values, int, "port", 8000, "With 0, any free one.")
    text = "Names that clients or a proxy reach it by, beside localhost and addresses."
    common_flags.define(values, list, "allowed_hosts", [], text)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")

    from keras_ensembles.runs.ensemble import load

    load(run_dir).serve(values.host, values.port, allowed_hosts=values.allowed_hosts)
