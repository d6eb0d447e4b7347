"""The script that a user would write instead: DINOv2-small and a logistic regression.

    python peer_script.py train CLASS_FOLDERS MODEL_FILE
    python peer_script.py predict IMAGES MODEL_FILE > predictions.csv

It needs `torch`, `transformers`, `scikit-learn` and `pillow`.
"""

import csv
import pickle
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

command, source, model_file = sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3])
paths = sorted(source.rglob("*.jpg")) if source.is_dir() else [source]
processor = AutoImageProcessor.from_pretrained("facebook/dinov2-small")
backbone = AutoModel.from_pretrained("facebook/dinov2-small").eval()

batches = []
with torch.inference_mode():
    for start in range(0, len(paths), 16):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
        batches.append(backbone(**processor(images, return_tensors="pt")).pooler_output.numpy())
features = np.vstack(batches)

if command == "train":
    labels = [path.parent.name for path in paths]
    model_file.write_bytes(pickle.dumps(LogisticRegression(max_iter=1000).fit(features, labels)))
else:
    predicted = pickle.loads(model_file.read_bytes()).predict(features)
    csv.writer(sys.stdout).writerows([("input", "label"), *zip(paths, predicted, strict=True)])
