"""A stand-in for anomalib's PatchCore (Roth et al., 2022), with a coreset of 1%.

    python peer_patchcore.py GOOD_IMAGES TEST_IMAGES RESULT.npz

It compares the second and third stages of a Wide ResNet-50 at 256 px, as anomalib's does, and takes
an image's highest distance as its score. It needs `torch`, `timm` and `pillow`.
"""

import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from torch.nn import functional

network = timm.create_model(
    "wide_resnet50_2.racm_in1k", True, features_only=True, out_indices=(2, 3)
).eval()
mean, std = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])


@torch.inference_mode()
def patches(path):
    pixels = torch.tensor(np.array(Image.open(path).convert("RGB").resize((256, 256))))
    maps = network(((pixels / 255 - mean) / std).permute(2, 0, 1)[None])
    maps = [
        functional.interpolate(functional.avg_pool2d(x, 3, 1, 1), size=32, mode="bilinear")
        for x in maps
    ]
    return torch.cat(maps, dim=1)[0].flatten(1).T


torch.manual_seed(0)
good = torch.cat([patches(path) for path in sorted(Path(sys.argv[1]).glob("*.*"))])
projected = good @ torch.randn(good.shape[1], 128)
squares, distances, chosen = projected.square().sum(1), torch.full([len(good)], torch.inf), [0]
while len(chosen) < len(good) // 100:
    to_last = squares - 2 * projected @ projected[chosen[-1]] + squares[chosen[-1]]
    chosen.append(int((distances := torch.minimum(distances, to_last)).argmax()))

bank = good[chosen]
paths = sorted(Path(sys.argv[2]).glob("*/*"))
maps = [torch.cdist(patches(path), bank).min(dim=1).values.reshape(32, 32) for path in paths]
np.savez(sys.argv[3], maps=np.stack(maps))
