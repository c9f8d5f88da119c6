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
  - Start:
      - tutorial.md
      - diary_study.md
      - species_study.md
  - Guides:
      - data.md
      - mixed.md
      - assumptions.md
      - selection.md
      - traits.md
      - designs.md
      - groups.md
      - diaries.md
      - findings.md
      - questions.md
      - report.md
      - fitting.md
  - Writing models:
      - models.md
      - knowledge.md
      - families.md
      - boltzmann.md
      - scores.md
  - How it is computed:
      - likelihoods.md
      - architecture.md
  - Reference:
      - runs.md
      - from_r.md
      - studies.md
      - benchmarks.md
      - glossary.md
      - api.md
