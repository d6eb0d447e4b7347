"""Finds the code of a page, for the tests and for the script that records its output."""

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_BLOCK = re.compile(
    r"```(?P<language>sh|python)\n(?P<code>.*?)```\n(?:\n```text\n(?P<output>.*?)```)?", re.S
)


class CodeBlock(NamedTuple):
    """A block of shell commands or of Python.

    Attributes:
        language: `sh` or `python`.
        code: Its text.
        output_span: Where the page shows its output, if a `text` block follows it at once.
    """

    language: str
    code: str
    output_span: tuple[int, int] | None

    def commands(self) -> list[list[str]]:
        """Returns the words of each shell command."""
        lines = self.code.replace("\\\n", " ").splitlines()
        return [words for line in lines if (words := shlex.split(line, comments=True))]


def code_blocks(page: str) -> Iterator[CodeBlock]:
    for match in _BLOCK.finditer(page):
        output_span = None if match["output"] is None else match.span("output")
        yield CodeBlock(match["language"], match["code"], output_span)
