site_name: bayes_egm
theme: readthedocs
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            show_source: false
            show_root_heading: true
            filters: ["!^_"]
            docstring_options:
              warn_missing_types: false
nav:
  - index.md
  - Manual:
      - tutorial.md
      - data.md
      - models.md
      - knowledge.md
      - families.md
      - mixed.md
      - likelihoods.md
      - report.md
      - selection.md
      - designs.md
      - groups.md
      - diaries.md
      - findings.md
      - questions.md
      - fitting.md
      - boltzmann.md
      - studies.md
      - scores.md
      - runs.md
  - Reference:
      - api.md
      - glossary.md
      - benchmarks.md
      - architecture.md
