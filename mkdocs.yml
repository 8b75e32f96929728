site_name: jaxreg
strict: true
use_directory_urls: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: readthedocs
  highlightjs: false
extra_css: [tables.css]
markdown_extensions: [tables, pymdownx.highlight, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_options: {warnings: false}
            heading_level: 3
            members_order: source
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            separate_signature: true
            filters: ["!^_", "!^replace$"]
nav:
  - index.md
  - Using it:
      - fitting.md
      - frames.md
      - choosing-lambda.md
      - results.md
      - losses.md
      - penalties.md
      - choosing-variables.md
      - conclusions.md
      - banded-ridge.md
      - tuning.md
      - transformations.md
      - custom.md
      - large-data.md
      - devices.md
      - sklearn.md
      - migrating.md
  - How it works:
      - solvers.md
      - benchmarks.md
      - architecture.md
      - development.md
  - reference.md
