"""Split a trained network into sub-networks that each fit the training data."""

from absl import flags

from keras_ensembles.cli import common_flags, console
from keras_ensembles.config.settings import Settings
from keras_ensembles.errors import InputError

_UNUSED_SETTINGS = (
    "members",
    "time_limit",
    "ray_address",
    "backbone_preprocessing",
    "fine_tune",
    "use_names",
    "patches",
    "max_size",
    "false_alarms",
)


def define(values: flags.FlagValues) -> None:
    text = "The training data, as for train. Default: the run's own."
    common_flags.define(values, str, "dataset", None, text)
    text = "A run whose first member is split. In a new folder, the paper's MLP is trained."
    common_flags.define(values, str, "run_dir", None, text)
    common_flags.define(values, int, "subnetworks", 10, "The number of sub-networks.")
    common_flags.define_settings(
        values, [s for s in common_flags.FLAGS if s not in _UNUSED_SETTINGS]
    )
    values.set_default("recipe", "paper")


def run(values: flags.FlagValues) -> None:
    run_dir = common_flags.required_path(values, "run_dir")
    overrides = common_flags.given_settings(values)
    if values.subnetworks < 2:
        raise InputError(f"--subnetworks is at least 2. Received: {values.subnetworks}.")

    from keras_ensembles.decomposition.stored_member import decompose_run
    from keras_ensembles.storage.folder import earlier_config

    dataset = values.dataset
    defaults: dict[str, object] = {"recipe": "paper", "model": "mlp-10-100", "augmentation": "none"}
    if earlier := earlier_config(run_dir):
        if earlier.settings.fine_tune:
            raise InputError(
                f"`decompose` splits an MLP, and {run_dir} holds fine-tuned backbones."
            )
        if not earlier.identity["model"]:
            raise InputError("This run has no network to split. Use another --run_dir.")
        dataset = dataset or earlier.dataset
        defaults = vars(earlier.settings) | {"model": earlier.identity["model"]}
    if dataset is None:
        raise InputError("--dataset is needed. Pass a table, a folder or a data set's name.")
    settings = Settings.from_keywords({**defaults, **overrides, "members": 1})
    with console.progress() as progress:
        result = decompose_run(dataset, settings, run_dir, values.subnetworks, progress)
    print("Checked: the weights sum to the original, half of the units are zero, all margins hold.")
    print(f"Accuracy on {result['examples']:,} held-out examples:")
    print(f"  Whole network   {result['network_accuracy']:.1%}")
    for number, accuracy in enumerate(result["subnetwork_accuracies"]):
        print(f"  Sub-network {number:<3} {accuracy:.1%}")
    correlation = result["mean_error_correlation"]
    print("Mean error correlation:", "undefined" if correlation is None else f"{correlation:.2f}")
    print(f"Saved to {run_dir / 'decomposition'}.")
