"""Serve predictions over HTTP, with a page to try the model on."""

from absl import flags

from keras_ensembles.aliases import Keywords
from keras_ensembles.cli import common_flags
from keras_ensembles.config.settings import DEFAULT_LOG_SIZE


def define(values: flags.FlagValues) -> None:
    common_flags.define_finished_run(values)
    text = "The address to listen on. Beyond this machine, clients need a token."
    common_flags.define(values, str, "host", "127.0.0.1", text)
    common_flags.define(values, int, "port", 8000, "The port to listen on. 0 picks a free one.")
    text = "Host names that clients or a proxy use, besides localhost and IP addresses."
    common_flags.define(values, list, "allowed_hosts", [], text)
    common_flags.define_quantize(values)
    text = "A JSON Lines file, to which each prediction is appended for `monitor`."
    common_flags.define(values, str, "log", None, text)
    text = "Also keep the raw inputs in the log, so that they can be labelled."
    common_flags.define(values, bool, "log_inputs", False, text)
    text = "The most that the log may take. Beyond it, the older half is dropped."
    common_flags.define(values, str, "log_size", DEFAULT_LOG_SIZE, text)
    common_flags.define_rules(values)


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")

    from keras_ensembles.api.ensemble import load

    names = ("allowed_hosts", "quantize", "log", "log_inputs", "log_size")
    options: Keywords = {name: values[name].value for name in names} | common_flags.given_rules(
        values
    )
    load(run_dir).serve(values.host, values.port, **options)
