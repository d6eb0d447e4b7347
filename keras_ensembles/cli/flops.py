"""Print a model's cost, and the wide network and the ensemble that cost the same."""

import json

from absl import flags

from keras_ensembles.cli import common_flags
from keras_ensembles.config.model_names import ModelName
from keras_ensembles.config.settings import Settings


def define(values: flags.FlagValues) -> None:
    common_flags.define(values, str, "model", "resnet-8-16", "The model, as family-depth-width.")
    common_flags.define(values, int, "members", 1, "The number of networks in the ensemble.")
    common_flags.define(values, str, "dataset", "cifar10", "Sets the input size and the classes.")
    common_flags.define(values, bool, "json", False, "Print JSON.")
    common_flags.define_settings(values, [*common_flags.DATASET_SETTINGS, "image_size"])


def run(values: flags.FlagValues) -> None:
    settings = Settings(**common_flags.given_settings(values))
    name = ModelName.parse(values.model)

    from keras_ensembles.members.networks.flops import cost_and_alternatives
    from keras_ensembles.planning.recipes.resolve import ensemble_recipe
    from keras_ensembles.selection.steps import summarize

    data = summarize(values.dataset, settings)
    recipe = ensemble_recipe(Settings(recipe="paper"), data).network_recipe(name, data, None)
    shape = recipe.input_shape(data.shape)
    costs = cost_and_alternatives(name, values.members, shape, data.classes)
    if values.json:
        print(json.dumps(costs, indent=2))
        return
    print(f"One prediction on {data.name} ({' × '.join(map(str, shape))}, {data.classes} classes):")
    print(f"{'':<22}{'Model':<26}{'MFLOPs':>10}{'Parameters':>13}  Paper's Table 3 count")
    rows = {
        "": costs,
        "Wide, at equal cost": costs["equal_wide"],
        "Ensemble, equal cost": costs["equal_ensemble"],
    }
    for title, row in rows.items():
        model = f"{row['members']} × {row['model']}"
        numbers = f"{row['flops'] / 1e6:>10,.1f}{row['parameters']:>13,}  {row['paper_mflops']:.3f}"
        print(f"{title:<22}{model:<26}{numbers}")
    print("MFLOPs are from TensorFlow's profiler. The paper's Table 3 counts weights instead.")
