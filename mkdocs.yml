site_name: keras_ensembles
theme:
  name: readthedocs
  highlightjs: false  # It would be loaded from another site.
  navigation_depth: 2
hooks:
  - docs/scripts/site_files.py
plugins:
  - search
strict: true
validation:
  anchors: warn
  unrecognized_links: warn
  omitted_files: warn
not_in_nav: |
  /figures/*
  /examples/*
nav:
  - Home: README.md
  - How it works: docs/how-it-works.md
  - Tutorials:
      - docs/tutorials/README.md
      - docs/tutorials/photos.md
      - docs/tutorials/defects.md
      - docs/tutorials/tables.md
      - docs/tutorials/text.md
      - docs/tutorials/sounds.md
      - docs/tutorials/labelling.md
      - docs/tutorials/papers.md
  - User guide:
      - docs/guide/images.md
      - docs/guide/defects.md
      - docs/guide/tables.md
      - docs/guide/text.md
      - docs/guide/recordings.md
      - docs/guide/mixed-inputs.md
      - docs/guide/targets.md
      - docs/guide/recipes.md
      - docs/guide/own-models.md
      - docs/guide/notebooks.md
      - docs/guide/uncertainty.md
      - docs/guide/decisions.md
      - docs/guide/effects.md
      - docs/guide/labelling.md
      - docs/guide/deploying.md
      - docs/guide/second-week.md
      - docs/guide/experiments.md
  - Reference:
      - docs/reference/commands.md
      - docs/reference/python.md
      - docs/reference/outputs.md
      - docs/reference/run-folder.md
      - CHANGELOG.md
  - Measurements:
      - docs/results.md
      - docs/speed.md
      - figures/README.md
      - docs/departures.md
  - Contributing: docs/contributing.md
