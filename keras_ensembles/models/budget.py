"""The paper's question for any network: what else would the same FLOPs buy?"""

from typing import Any

from keras_ensembles.config.model_names import IMAGENET_DENSENET_BLOCKS, ModelName
from keras_ensembles.models.flops import network_cost, width_for_budget

_SHALLOW_DEPTHS = {"resnet": 8, "vgg": 5, "densenet-bc": 16, "compact": 7, "edges": 7, "mlp": 2}
_BASE_WIDTHS = {"resnet": 16, "vgg": 32, "densenet-bc": 12, "compact": 32, "edges": 32, "mlp": 100}


def cost_and_alternatives(
    name: ModelName, members: int, input_shape: tuple[int, ...], classes: int
) -> dict[str, Any]:
    """The cost of `members` × `name`, and the wide network and the ensemble of equal FLOPs."""

    def cost(model: ModelName, count: int) -> dict[str, Any]:
        flops, parameters, paper_mflops = network_cost(model, input_shape, classes)
        return {
            "model": str(model),
            "members": count,
            "flops": count * flops,
            "parameters": count * parameters,
            "paper_mflops": round(count * paper_mflops, 6),
        }

    reference = cost(name, members)
    small = _small_member(name)
    wide = width_for_budget(small, reference["flops"], input_shape, classes)
    size = max(round(reference["flops"] / cost(small, 1)["flops"]), 1)
    return {**reference, "equal_wide": cost(wide, 1), "equal_ensemble": cost(small, size)}


def _small_member(name: ModelName) -> ModelName:
    """The family's member in the paper, or `name` itself where that is smaller still."""
    depth, width = _SHALLOW_DEPTHS[name.family], _BASE_WIDTHS[name.family]
    if name.family == "densenet-bc" and name.depth in IMAGENET_DENSENET_BLOCKS:
        depth, width = 62, 32
    return ModelName(name.family, min(depth, name.depth), min(width, name.width))
