"""Serve predictions over HTTP, with a page to try the model on."""

from absl import flags

from keras_ensembles.cli import common_flags


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "The address to listen on. Beyond this machine, clients need a token."
    common_flags.define(values, str, "host", "127.0.0.1", text)
    common_flags.define(values, int, "port", 8000, "The port to listen on. 0 picks a free one.")
    text = "Host names that clients or a proxy use, besides localhost and IP addresses."
    common_flags.define(values, list, "allowed_hosts", [], text)
    common_flags.define_quantize(values)
    common_flags.define_rules(values)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")

    from keras_ensembles.api.ensemble import load

    options = common_flags.given_rules(values) | {"quantize": values.quantize}
    load(run_dir).serve(values.host, values.port, allowed_hosts=values.allowed_hosts, **options)
