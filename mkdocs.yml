site_name: wayfan
site_description: A pipeline for trajectory-prediction competitions and research
theme:
  name: readthedocs
  highlightjs: false  # it would come from another site
  navigation_depth: 3
extra_css: [docs/site.css]
use_directory_urls: false  # so that the site also opens from a folder
hooks: [docs/site_hooks.py]
watch: [README.md]
exclude_docs: |
  *.py
  __pycache__/
markdown_extensions:
  - toc: {permalink: true}

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

# Paths are from the repository's root.
nav:
  - Home: README.md
  - Tutorial:
      - docs/tutorial.md
      - docs/concepts.md
  - How-to:
      - docs/fit.md
      - docs/tables.md
      - docs/competitions.md
      - docs/features.md
      - docs/maps.md
      - docs/data.md
      - docs/training.md
      - docs/tuning.md
      - docs/ensembles.md
      - docs/analysis.md
      - docs/pretraining.md
      - docs/python.md
      - docs/export.md
      - docs/extending.md
      - docs/machines.md
      - docs/clusters.md
  - Reference:
      - docs/reference/commands.md
      - Experiment keys: docs/reference/keys.md
      - Python API: docs/reference/python.md
      - docs/models.md
      - docs/scoring.md
  - Background:
      - docs/results.md
      - docs/benchmarks.md
      - docs/architecture.md
      - CHANGELOG.md
