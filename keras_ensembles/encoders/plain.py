"""The defaults of an encoder that is a dataclass of JSON values, and quick to apply."""

from typing import Any, Self

from keras_ensembles.config.recipe import Part
from keras_ensembles.config.settings import Settings


class Plain:
    is_exact = True
    identity = None
    most_examples = None

    @property
    def parts(self) -> tuple[Part, ...]:
        return ()

    @property
    def text_inputs(self) -> dict[str, list[str]]:
        return {}

    @classmethod
    def image_side(cls, settings: Settings, **options: Any) -> None:
        return None

    @classmethod
    def restore(cls, stored: dict[str, Any], model: Any) -> Self:
        return cls(**stored)

    def stored(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in type(self).__annotations__}
