# `quarto render` first turns each description into a .qmd in generated/, and then renders those.
project:
  type: default
  output-dir: _site
  pre-render: diagnostics build . --to qmd -o generated
  render: ["generated/*.qmd"]
