"""Ridge members on the features of frozen backbones. One recipe serves all images."""

from typing import Any

from keras_ensembles.config.recipe import DataSummary, Recipe
from keras_ensembles.errors import InputError

BACKBONES = ("mobilenetv3-large", "convnext-tiny", "dinov2-small")
SOLVING = Recipe(epochs=1)


def encoder(is_table: bool) -> tuple[str, dict[str, Any]]:
    if is_table:
        raise InputError("--recipe=pretrained is for images. Leave it out for a table.")
    return "backbones", {"default": BACKBONES}


def solved(data: DataSummary) -> dict[str, str]:
    """Each member's architecture, by the name that the summary shows.

    The last layers know objects and the middle ones textures, and either may suit the data.
    """
    deepest = {part.source: part for part in data.parts}
    chosen = {f"{part.source}, last layer": [part] for part in deepest.values()}
    if len(deepest) > 1:
        chosen["all last layers"] = list(deepest.values())
    chosen["all middle layers"] = [part for part in data.parts if part not in deepest.values()]
    chosen["all layers"] = list(data.parts)
    return {
        name: f"ridge {' '.join(f'{part.start}:{part.stop}' for part in parts)}"
        for name, parts in chosen.items()
        if parts
    }
