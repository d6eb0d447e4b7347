"""Checks each backbone's features against its publisher's own implementation, in float32.

    python3 -m venv peers && peers/bin/pip install torch timm transformers
    python -m benchmarks.backbones peers/bin/python

The publishers' code runs in the other Python, on the same weights and the same random images.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

_TOLERANCE = 1e-3  # This is relative to the features' root mean square.


def publishers_features(repository: str, images: np.ndarray) -> list[np.ndarray]:
    import timm
    import torch
    import transformers

    mean = timm.data.IMAGENET_DEFAULT_MEAN
    std = timm.data.IMAGENET_DEFAULT_STD
    x = torch.tensor((images / 255 - mean) / std).float().permute(0, 3, 1, 2)
    torch.set_grad_enabled(False)
    if "siglip" in repository:
        model = transformers.AutoModel.from_pretrained(repository).eval()
        outputs = []
        pixels = torch.tensor(images / 127.5 - 1).float().permute(0, 3, 1, 2)
        for block in model.vision_model.encoder.layers[5:9:3]:
            block.register_forward_hook(lambda _, __, x: outputs.append(x))
        pooled = model.vision_model(pixels).pooler_output
        means = [model.vision_model.post_layernorm(x).mean(1).numpy() for x in outputs]
        return [*means, torch.nn.functional.normalize(pooled).numpy()]
    if "dinov2" in repository:
        model = transformers.AutoModel.from_pretrained(repository).eval()
        states = map(model.layernorm, model(x, output_hidden_states=True).hidden_states[3::3])
        return [torch.cat([s[:, 0], s[:, 1:].mean(1)], 1).numpy() for s in states]
    model = timm.create_model(f"hf_hub:{repository}", pretrained=True).eval()
    outputs = []
    if "convnext" in repository:
        layers = [block for stage in model.stages for block in stage.blocks[2::3]]
        layers[-1] = model.head.norm
    else:
        layers = model.blocks[2:]
    for layer in layers:
        layer.register_forward_hook(lambda _, __, maps: outputs.append(maps.mean((2, 3)).numpy()))
    model(x)
    return outputs


def main(peer_python: str) -> int:
    from keras_ensembles.config.backbones import BACKBONES
    from keras_ensembles.data.images.resizing import resize_images
    from keras_ensembles.encoders.backbones.checkpoints import find_checkpoint
    from keras_ensembles.encoders.backbones.loading import load_backbone

    worst = 0.0
    blotches = np.random.default_rng(0).integers(0, 256, (4, 12, 12, 3), np.uint8)
    for name, backbone in BACKBONES.items():
        images = resize_images(blotches, (backbone.image_size, backbone.image_size, 3))
        loaded = load_backbone(find_checkpoint(name), *[backbone.image_size] * 2, index=0)
        ours = np.split(loaded.compute(images), np.cumsum(loaded.record["widths"])[:-1], axis=1)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "exchange.npz")
            np.savez(path, images)
            subprocess.run([peer_python, __file__, backbone.repository, path], check=True)
            references = list(np.load(path).values())
        errors = [
            np.abs(np.asarray(actual) - expected).max() / np.sqrt(np.mean(expected**2))
            for actual, expected in zip(ours, references, strict=True)
        ]
        print(f"{name}: largest difference by depth {', '.join(f'{e:.1e}' for e in errors)}")
        worst = max(worst, *errors)
    return int(not worst <= _TOLERANCE)


if __name__ == "__main__":
    if len(sys.argv) == 3:  # This branch runs in the publishers' Python.
        np.savez(sys.argv[2], *publishers_features(sys.argv[1], np.load(sys.argv[2])["arr_0"]))
    else:
        sys.exit(main(sys.argv[1]))
