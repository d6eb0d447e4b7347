"""Runs the tutorials with the real weights, and writes their outputs and pictures into the manual.

    python -m docs.scripts.make_tutorials [PAGE ...]

It needs the extras `serve` and `test`, and Chromium with its driver.
It works in `tutorial/`.
"""

import re
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

from docs.scripts import pictures
from docs.scripts.code_blocks import CodeBlock, code_blocks
from examples import make_data

_ROOT = Path(__file__).parents[2]
_PAGES = {
    "effects": "docs/guide/effects.md",
    **{
        name: f"docs/tutorials/{name}.md"
        for name in ("photos", "defects", "tables", "text", "sounds", "labelling", "papers")
    },
}
_SERVERS = ("serve", "label")  # These would not end. `pictures` starts them by itself.
_PROGRESS_LINE = re.compile(r"^( *\d+%  |Downloading ).*\n", re.M)
_WIDTH = 110


def output_of(block: CodeBlock, folder: Path) -> str:
    """Runs a block, and returns what a terminal would show of it."""
    if block.language == "python":
        programs, errors = [["-c", block.code]], subprocess.DEVNULL
    else:
        commands = (words[1:] for words in block.commands() if words[0] == "keras-ensembles")
        programs = [["-m", "keras_ensembles", *x] for x in commands if x[0] not in _SERVERS]
        errors = subprocess.STDOUT
    text = ""
    for program in programs:
        done = subprocess.run(
            [sys.executable, "-u", *program], cwd=folder, stdout=subprocess.PIPE, stderr=errors
        )
        if done.returncode:
            raise SystemExit(f"This failed:\n{block.code}\n{done.stdout.decode()}")
        text += done.stdout.decode()
    lines = _PROGRESS_LINE.sub("", text).replace(f"{folder}/", "").splitlines()
    is_prose = re.compile(r"[A-Z`].*\.$").match
    return "".join(f"{textwrap.fill(x, _WIDTH) if is_prose(x) else x}\n" for x in lines)


def main(names: list[str]) -> None:
    folder = _ROOT / "tutorial"
    if not folder.exists():
        make_data.main(str(folder))
    for name in names or _PAGES:
        path = _ROOT / _PAGES[name]
        shutil.rmtree(folder / "runs", ignore_errors=True)
        page = path.read_text("utf-8")
        outputs = [(block.output_span, output_of(block, folder)) for block in code_blocks(page)]
        for span, output in reversed(outputs):
            page = page[: span[0]] + output + page[span[1] :] if span else page
        path.write_text(page, "utf-8")
        pictures.make_pictures(name, folder)


if __name__ == "__main__":
    main(sys.argv[1:])
