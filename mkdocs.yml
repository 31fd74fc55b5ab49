site_name: drjax
site_description: Diabetic retinopathy grading in JAX, with DG-ADR and GUES
copyright: drjax is research software, not a medical device. Do not base care on its grades.
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  *.py
  __pycache__/
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
theme:
  name: material
  font: false  # The theme would fetch its fonts from another host.
  palette:
    primary: blue grey
  features: [navigation.sections, content.code.copy, search.highlight]
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
nav:
  - Start here:
      - Overview: index.md
      - tutorial.md
      - data.md
      - troubleshooting.md
  - Reproduce the papers:
      - reproduce.md
      - pipeline.md
      - adaptation.md
      - methods.md
      - results.md
  - Do your own research:
      - training.md
      - backbones.md
      - sweeps.md
      - extending.md
      - sharing.md
      - accelerators.md
  - Screen photographs:
      - screening.md
      - calibration.md
      - evaluation.md
      - The built-in grader: source/drjax/builtin/README.md
      - engines.md
      - privacy.md
  - Run the service:
      - service.md
      - api.md
  - Reference:
      - commands.md
      - keys.md
      - python.md
      - crop.md
      - contributing.md
      - Changelog: source/CHANGELOG.md
