"""Writes the reference pages from the flags and the docstrings. A test checks that it was run.

python -m docs.scripts.make_reference
"""

import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from absl import flags

import keras_ensembles
from keras_ensembles.cli import main as commands
from keras_ensembles.config.settings import FLAGS

_FOLDER = Path(__file__).parents[1] / "reference"
_NOTICE = "<!-- `python -m docs.scripts.make_reference` writes this page from the code. -->"
_COMMANDS_INTRODUCTION = """\
Write `keras-ensembles COMMAND` or `python -m keras_ensembles COMMAND`. Each takes `--help`, and
`--flagfile=FILE` with a flag on each line. Where a flag is given twice the later one counts, so
write your own after the file. A list is separated by commas, and `--noNAME` turns a switch off.

The exit status is 2 for a mistake in the input, 1 for a failure, 130 after Ctrl-C and 143 after
SIGTERM. Set `TF_CPP_MIN_LOG_LEVEL=0` to see TensorFlow's own log. `predict`, `suggest`, `explain`
and `export` replace only an earlier output of their own kind."""
_PYTHON_INTRODUCTION = """\
These names of `keras_ensembles` are public, and every submodule is private. They work in a notebook
and in a script without a main guard. Warnings and notes go to the logger `keras_ensembles`."""
_SECTION = re.compile(r"^(Args|Returns|Yields|Raises|Attributes|Example):\n", re.M)


def commands_page() -> Iterator[str]:
    yield from ("# Commands and flags", _NOTICE, _COMMANDS_INTRODUCTION)
    settings = flags.FlagValues()
    commands._command("train").define(settings)
    for name in commands.COMMANDS:
        values, command = flags.FlagValues(), commands._command(name)
        command.define(values)
        shared = [x for x in values if x in FLAGS and values[x].help == settings[x].help]
        yield from (f"## {name}", str(command.__doc__))
        yield _flag_table([values[x] for x in values if x not in shared])
        if len(shared) > len(FLAGS) / 2:
            lacking = ", ".join(f"`--{x}`" for x in FLAGS if x not in shared)
            yield f"It also takes the [settings](#settings){lacking and f', other than {lacking}'}."
        elif shared:
            names = ", ".join(f"`--{x}`" for x in shared)
            yield f"It also takes these [settings](#settings): {names}."
    yield from ("## Settings", "Each is a flag of `train`, and a keyword of `train` in Python.")
    yield _flag_table([settings[name] for name in FLAGS])


def _flag_table(defined: list[flags.Flag]) -> str:
    rows = ["| Flag | Meaning |", "|---|---|"]
    for flag in defined:
        text = flag.help.split(";\n")[0] + (f" Default: {flag.default}." if flag.default else "")
        text = re.sub(r"(?<![\w`])--\w[\w=]*", r"`\g<0>`", " ".join(text.split()))
        rows.append(f"| `--{flag.name}` | {text.replace(' | ', ', ')} |")
    return "\n".join(rows)


def python_page() -> Iterator[str]:
    yield from ("# Python", _NOTICE, _PYTHON_INTRODUCTION)
    names = sorted(
        keras_ensembles.__all__, key=lambda x: (x not in ("train", "load"), x != "Ensemble")
    )
    for name in names:
        value = getattr(keras_ensembles, name)
        yield from _entry("##", name, value)
        bases = getattr(value, "__mro__", ())
        own = (vars(base) for base in bases if base.__module__.startswith("keras_ensembles"))
        for attribute in dict.fromkeys(key for members in own for key in members):
            if not attribute.startswith(("_", "set_")):
                yield from _entry("###", f"{name}.{attribute}", getattr(value, attribute))


def _entry(heading: str, name: str, value: Any) -> Iterator[str]:
    yield f"{heading} `{name}`"
    if inspect.isfunction(value) or (name.startswith("DeepEnsemble") and inspect.isclass(value)):
        parameters = (
            x.replace(annotation=x.empty)
            for x in inspect.signature(value).parameters.values()
            if x.name != "self"
        )
        # Ruff formats the manual's code blocks too, and wants double quotes.
        call = f"{name}{inspect.Signature(list(parameters))}".replace("'", '"')
        signature = textwrap.fill(call, 96, subsequent_indent="    ")
        yield f"```py\n{signature}\n```"
    introduction, *sections = _SECTION.split((inspect.getdoc(value) or "") + "\n")
    yield introduction.strip()
    for title, indented in zip(sections[::2], sections[1::2], strict=True):
        body = textwrap.dedent(indented).strip()
        if title == "Example":
            code = re.sub(r"  # doctest:.*|^```.*\n?", "", body, flags=re.M).strip()
            yield f"```{'pycon' if '>>>' in code else 'py'}\n{code}\n```"
        elif title in ("Returns", "Yields"):
            yield f"**{title}:** {' '.join(body.split())}"
        else:
            items = (" ".join(item.split()).partition(": ") for item in re.split(r"\n(?=\S)", body))
            yield f"**{title}:**"
            yield "\n".join(f"- `{key}`: {text}" for key, _, text in items)


def pages() -> dict[Path, str]:
    parts = {"commands.md": commands_page(), "python.md": python_page()}
    return {_FOLDER / name: "\n\n".join(filter(None, x)) + "\n" for name, x in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
