"""Refuses a sentence encoder that `sentence-transformers` would run in another way."""

import json
from pathlib import Path
from typing import Any

from keras_ensembles.aliases import JsonObject
from keras_ensembles.errors import InputError

_MODULES = "modules.json"
_POOLING = "1_Pooling/config.json"
_PROMPTS = "config_sentence_transformers.json"
_CASING = "sentence_bert_config.json"
# A plain `transformers` checkpoint has none of these, and is then pooled by its mean.
OPTIONAL_FILES = (_MODULES, _POOLING, _PROMPTS, _CASING)

# RoBERTa, XLM-R and MPNet name their weights as BERT does, but count positions from 2.
_REQUIRED = {"model_type": "bert", "hidden_act": "gelu", "position_embedding_type": "absolute"}
_SUPPORTED_MODULES = ("Transformer", "Pooling", "Normalize")


def check_supported(folder: Path) -> None:
    """Raises `InputError` unless the folder's configuration is that of a mean-pooled BERT."""
    config, prompts = _read(folder / "config.json"), _read(folder / _PROMPTS)
    causes = [
        f"its {key} is {config[key]}" for key, x in _REQUIRED.items() if config.get(key, x) != x
    ]
    modules = (module["type"].rpartition(".")[2] for module in _read(folder / _MODULES))
    causes += [f"it has a {name} module" for name in modules if name not in _SUPPORTED_MODULES]
    if others := set(_pooling_modes(_read(folder / _POOLING))) - {"mean", "mean_tokens"}:
        causes.append(f"it pools by {' and '.join(sorted(others))}")
    if prompt := (prompts.get("prompts") or {}).get(prompts.get("default_prompt_name")):
        causes.append(f"it puts {prompt!r} before each text")
    if _read(folder / _CASING).get("do_lower_case") and not _lowercases(folder):
        causes.append("it lowercases texts outside its tokeniser")
    if causes:
        raise InputError(
            f"The sentence encoder in {folder} cannot be used: {'; '.join(causes)}. Pass a BERT "
            "with mean pooling as --text_encoder, such as paraphrase-multilingual-MiniLM-L12-v2."
        )


def _pooling_modes(config: JsonObject) -> list[str]:
    """Earlier versions of `sentence-transformers` write a flag for each mode, later ones a name."""
    prefix, named = "pooling_mode_", config.get("pooling_mode") or []
    flagged = [
        key.removeprefix(prefix) for key, x in config.items() if x and key.startswith(prefix)
    ]
    return [*flagged, *([named] if isinstance(named, str) else named)]


def _lowercases(folder: Path) -> bool:
    normalizer = json.dumps(_read(folder / "tokenizer.json").get("normalizer"))
    return '"lowercase": true' in normalizer or '"Lowercase"' in normalizer


def _read(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}
