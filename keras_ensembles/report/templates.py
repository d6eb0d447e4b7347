"""Loads the templates of the pages, any of which may include the shared `style.css`."""

import re

import jinja2
import markupsafe

from keras_ensembles.data.formatting import counted


def template_environment(*packages: str) -> jinja2.Environment:
    """Returns an environment that escapes all values, for the templates in these packages."""
    loaders = [jinja2.PackageLoader(package, "") for package in (*packages, str(__package__))]
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
    environment.filters.update(with_code=_with_code, counted=counted)
    return environment


def _with_code(text: str) -> markupsafe.Markup:
    """Escapes a message, and then sets the names between its backticks as code."""
    return markupsafe.Markup(re.sub(r"`(\w+)`", r"<code>\1</code>", str(markupsafe.escape(text))))
