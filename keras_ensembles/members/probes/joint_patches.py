"""A probe on images together with other inputs, for recipes that have no pre-trained features."""

import dataclasses
import itertools
from collections.abc import Callable, Sequence

import keras
import numpy as np
from keras import KerasTensor

from keras_ensembles.config.blocks import FeatureBlock
from keras_ensembles.data.examples import Examples
from keras_ensembles.engine.libraries import Tensor
from keras_ensembles.members.batches.views import centred, centring_layer
from keras_ensembles.members.probes.kernel import KernelRidge
from keras_ensembles.members.probes.patches import Patches, random_filters
from keras_ensembles.members.probes.probe import MAX_IMAGES, Probe
from keras_ensembles.members.probes.ridge import Ridge
from keras_ensembles.targets.heads import Head

_GRID = 2
_PATCHES = 64


@dataclasses.dataclass(frozen=True)
class JointPatches(Probe):
    """Replaces each image by its responses to random patches, and fits one probe to all blocks.

    Its input is every block flattened, side by side. Its weights are the kernel and the bias of
    each image's convolution, followed by those of the probe.

    Attributes:
        use_kernel: Whether the probe has a Gaussian kernel, rather than being linear.
        mirrored: Whether the responses to the flipped image are added.
    """

    use_kernel: bool
    mirrored: bool

    def __str__(self) -> str:
        options = [" kernel" if self.use_kernel else "", " mirrored" if self.mirrored else ""]
        return f"joint patches {[block.shape for block in self.blocks]}{''.join(options)}"

    def solve(self, examples: Examples, head: Head, seed: int) -> list[np.ndarray]:
        examples = examples.sample(MAX_IMAGES, seed)
        filters = []
        for block, part in zip(self.blocks, self._split(examples.inputs), strict=True):
            if block.mean:
                filters += random_filters(_as_images(part, block), _PATCHES, seed)
        parts = self._features(filters, examples.inputs, self._responses)
        encoded = examples.with_inputs(np.hstack(parts))
        return [*filters, *self._probe_on(parts).solve(encoded, head, seed)]

    def apply(self, arrays: list[np.ndarray], inputs: np.ndarray) -> np.ndarray:
        parts = self._features(arrays, inputs, self._responses)
        return self._probe_on(parts).apply(arrays[self._filter_count :], np.hstack(parts))

    def layers(self, arrays: list[np.ndarray], inputs: KerasTensor) -> KerasTensor:
        parts = self._features(arrays, inputs, self._response_layers)
        features = keras.layers.Concatenate()(parts)
        return self._probe_on(parts).layers(arrays[self._filter_count :], features)

    @property
    def _filter_count(self) -> int:
        return 2 * sum(bool(block.mean) for block in self.blocks)

    def _split(self, inputs: Tensor) -> list[Tensor]:
        """Returns the columns of each block."""
        edges = [0, *itertools.accumulate(block.size for block in self.blocks)]
        return [inputs[:, start:stop] for start, stop in itertools.pairwise(edges)]

    def _features(
        self,
        arrays: list[np.ndarray],
        inputs: Tensor,
        respond: Callable[[list[np.ndarray], Tensor, FeatureBlock], Tensor],
    ) -> list[Tensor]:
        """Returns the features of each block: an image's responses, or the block as it is."""
        weights = iter(arrays)
        return [
            respond([next(weights), next(weights)], part, block) if block.mean else part
            for block, part in zip(self.blocks, self._split(inputs), strict=True)
        ]

    def _responses(self, filters: list[np.ndarray], part: Tensor, block: FeatureBlock) -> Tensor:
        return self._patches(block).features(filters, _as_images(part, block))

    def _response_layers(
        self, filters: list[np.ndarray], part: Tensor, block: FeatureBlock
    ) -> Tensor:
        images = centring_layer(block.mean)(keras.layers.Reshape(block.shape)(part))
        return self._patches(block).extractor(filters, block.shape)(images)

    def _patches(self, block: FeatureBlock) -> Patches:
        return Patches((block,), _GRID, _PATCHES, self.mirrored)

    def _probe_on(self, parts: Sequence[Tensor]) -> Probe:
        blocks = tuple(
            FeatureBlock(block.name, (part.shape[1],))
            for block, part in zip(self.blocks, parts, strict=True)
        )
        if self.use_kernel:
            return KernelRidge(blocks, "gaussian", "plain", standardise=True)
        return Ridge(blocks)


def _as_images(part: np.ndarray, block: FeatureBlock) -> np.ndarray:
    return centred(part.reshape(-1, *block.shape), block.mean)
