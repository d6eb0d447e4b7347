"""Presents a run's headline figures as a fragment of HTML, for a notebook."""

from pathlib import Path

from keras_ensembles.report.summary import alarms, explanations, headline, summary_rows
from keras_ensembles.report.templates import template_environment
from keras_ensembles.storage.run_config import RunConfig
from keras_ensembles.targets.metric_types import Metrics


def summary_card(run_dir: Path, config: RunConfig, metrics: Metrics) -> str:
    """Jinja2 escapes every name, so that it stays text."""
    template = template_environment().get_template("card.html")
    return template.render(
        run_dir=run_dir.name,
        identity=config.identity,
        alarms=alarms(metrics),
        headline=headline(metrics),
        rows=summary_rows(metrics),
        explanations=explanations(metrics),
    )
