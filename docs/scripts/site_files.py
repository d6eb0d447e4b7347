"""A MkDocs hook that builds the site from the whole checkout, so that links work as on GitHub."""

from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

_ROOT = Path(__file__).parents[2]
_PATTERNS = (
    "*.md",
    "docs/**/*.md",
    "docs/pictures/*",
    "benchmarks/**/*.py",
    "figures/*",
    "examples/*.*",
    "examples/*/*.*",
)


def on_files(files: Files, config: MkDocsConfig) -> Files:
    theme_files = [file for file in files if file.src_dir != config.docs_dir]
    paths = (path for pattern in _PATTERNS for path in _ROOT.glob(pattern))
    names = sorted(path.relative_to(_ROOT).as_posix() for path in paths if path.name[0] != ".")
    pages = [File(name, str(_ROOT), config.site_dir, config.use_directory_urls) for name in names]
    return Files([*theme_files, *pages])
