"""Loads the templates of the pages, any of which may include the shared `style.css`."""

import jinja2


def template_environment(*packages: str) -> jinja2.Environment:
    """Returns an environment that escapes all values, for the templates in these packages."""
    loaders = [jinja2.PackageLoader(package, "") for package in (*packages, str(__package__))]
    return jinja2.Environment(
        loader=jinja2.ChoiceLoader(loaders), autoescape=True, undefined=jinja2.StrictUndefined
    )
