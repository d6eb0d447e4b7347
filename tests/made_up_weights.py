"""Tiny random checkpoints with the publishers' names and layouts."""

import json

import numpy as np
from safetensors.numpy import save_file


def convnext():
    shapes = {"stem.0": (8, 3, 4, 4), "stem.1": (8,), "head.norm": (16,)}
    shapes |= {"stages.1.downsample.0": (8,), "stages.1.downsample.1": (16, 8, 2, 2)}
    plain = {}
    for stage, width in enumerate((8, 16)):
        for name in (f"stages.{stage}.blocks.{block}" for block in range(3)):
            shapes |= {f"{name}.conv_dw": (width, 1, 7, 7), f"{name}.norm": (width,)}
            shapes |= {f"{name}.mlp.fc1": (24, width), f"{name}.mlp.fc2": (width, 24)}
            plain[f"{name}.gamma"] = (width,)
    return shapes, plain


def dinov2():
    shapes = {"embeddings.patch_embeddings.projection": (16, 3, 14, 14), "layernorm": (16,)}
    plain = {"embeddings.cls_token": (1, 1, 16), "embeddings.position_embeddings": (1, 26, 16)}
    for name in ("encoder.layer.0", "encoder.layer.1"):
        parts = "attention.query", "attention.key", "attention.value", "output.dense"
        shapes |= {f"{name}.attention.{part}": (16, 16) for part in parts}
        shapes |= {f"{name}.mlp.fc1": (24, 16), f"{name}.mlp.fc2": (16, 24)}
        shapes |= {f"{name}.norm{number}": (16,) for number in (1, 2)}
        plain |= {f"{name}.layer_scale{number}.lambda1": (16,) for number in (1, 2)}
    return shapes, plain


def mobilenet_v3():
    shapes = {"conv_stem": (8, 3, 3, 3), "bn1": (8,)}
    shapes |= {"blocks.6.0.conv": (24, 8, 1, 1), "blocks.6.0.bn1": (24,)}
    shapes |= {"blocks.0.0.conv_dw": (8, 1, 3, 3), "blocks.0.0.conv_pw": (8, 8, 1, 1)}
    shapes |= {"blocks.0.0.bn1": (8,), "blocks.0.0.bn2": (8,)}
    block = {"conv_pw": (12, 8, 1, 1), "conv_dw": (12, 1, 5, 5), "conv_pwl": (8, 12, 1, 1)}
    block |= {"se.conv_reduce": (4, 12, 1, 1), "se.conv_expand": (12, 4, 1, 1)}
    block |= {"bn1": (12,), "bn2": (12,), "bn3": (8,)}
    shapes |= {
        f"blocks.{stage}.0.{part}": shape for stage in (2, 3) for part, shape in block.items()
    }
    norms = {name: shape for name, shape in shapes.items() if "bn" in name}
    return shapes, {
        f"{n}.running_{x}": shape for n, shape in norms.items() for x in ("mean", "var")
    }


def write(folder, family, seed=0, convolution_biases=True):
    random, (shapes, plain) = np.random.default_rng(seed), family()
    weights = {name: random.uniform(0.2, 0.6, shape) for name, shape in plain.items()}
    for name, shape in shapes.items():
        kernel = random.normal(0, np.prod(shape[1:]) ** -0.5, shape)
        weights[f"{name}.weight"] = kernel if len(shape) > 1 else np.ones(shape)
        if convolution_biases or len(shape) < 4:
            weights[f"{name}.bias"] = random.normal(0, 0.1, shape[0])
    folder.mkdir(parents=True, exist_ok=True)
    save_file({k: v.astype(np.float32) for k, v in weights.items()}, folder / "model.safetensors")
    return folder


def write_sentence_encoder(folder):
    """A BERT of one layer, with a WordPiece tokeniser that has letters and a few words."""
    letters = "abcdefghijklmnopqrstuvwxyz0123456789" + "привет"
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *letters, *(f"##{x}" for x in letters), *".,?!请"]
    pieces += ["card", "lost", "rain", "room", "##ing", "un", "##question"]
    model = {
        "unk_token": "[UNK]",
        "continuing_subword_prefix": "##",
        "max_input_chars_per_word": 100,
    }
    cleaning = {
        "clean_text": True,
        "handle_chinese_chars": True,
        "strip_accents": None,
        "lowercase": True,
    }
    tokenizer = {
        "version": "1.0",
        "added_tokens": [],
        "normalizer": {"type": "BertNormalizer"} | cleaning,
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]},
        "model": model | {"type": "WordPiece", "vocab": {x: n for n, x in enumerate(pieces)}},
    }
    parts = "self.query", "self.key", "self.value", "output.dense"
    shapes = {f"encoder.layer.0.attention.{part}": (16, 16) for part in parts}
    shapes |= {
        "encoder.layer.0.intermediate.dense": (24, 16),
        "encoder.layer.0.output.dense": (16, 24),
    }
    norms = "embeddings", "encoder.layer.0.attention.output", "encoder.layer.0.output"
    shapes |= {f"{name}.LayerNorm": (16,) for name in norms}
    sizes = {"word": len(pieces), "position": 128, "token_type": 2}
    shapes |= {f"embeddings.{name}_embeddings": (size, 16) for name, size in sizes.items()}
    write(folder, lambda: (shapes, {}))
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "config.json").write_text(json.dumps({"num_attention_heads": 2}))
    return folder


def siglip():
    images, text = "vision_model", "text_model"
    shapes = {f"{images}.embeddings.patch_embedding": (16, 3, 16, 16), f"{text}.head": (16, 16)}
    shapes |= {f"{images}.post_layernorm": (16,), f"{text}.final_layer_norm": (16,)}
    shapes |= {f"{images}.head.attention.out_proj": (16, 16), f"{images}.head.layernorm": (16,)}
    blocks = [f"{images}.encoder.layers.0", f"{text}.encoder.layers.0"]
    for name in blocks:
        shapes |= {f"{name}.self_attn.{part}_proj": (16, 16) for part in ("q", "k", "v", "out")}
        shapes |= {f"{name}.layer_norm{number}": (16,) for number in (1, 2)}
    for name in (*blocks, f"{images}.head"):
        shapes |= {f"{name}.mlp.fc1": (24, 16), f"{name}.mlp.fc2": (16, 24)}
    for tower, name, size in (
        (images, "position", 4),
        (text, "position", 64),
        (text, "token", 200),
    ):
        shapes[f"{tower}.embeddings.{name}_embedding"] = (size, 16)
    plain = {
        "probe": (1, 1, 16),
        "attention.in_proj_weight": (48, 16),
        "attention.in_proj_bias": (48,),
    }
    return shapes, {f"{images}.head.{name}": shape for name, shape in plain.items()}


def write_zero_shot_backbone(folder):
    """Beside the sentence encoder's tokeniser."""
    return write(write_sentence_encoder(folder), siglip)


def whisper():
    name = "model.encoder"
    shapes = {f"{name}.conv1": (16, 80, 3), f"{name}.conv2": (16, 16, 3)}
    shapes |= {f"{name}.embed_positions": (1500, 16), f"{name}.layers.0.fc1": (24, 16)}
    shapes |= {f"{name}.layers.0.self_attn.{x}_proj": (16, 16) for x in ("q", "k", "v", "out")}
    shapes |= {f"{name}.layers.0.{x}_layer_norm": (16,) for x in ("self_attn", "final")}
    return shapes | {f"{name}.layers.0.fc2": (16, 24)}, {}
