project:
  type: website
  render: ["*.qmd", "!written/"]
  resources: [written/boston.html]
website:
  title: diagnostics
  page-navigation: true
  sidebar:
    search: true
    contents:
      - index.qmd
      - tutorial.qmd
      - {text: An example report, href: written/boston.html}
      - section: Your job
        contents: [effects.qmd, grouped.qmd, survival.qmd, prediction.qmd, fitted-models.qmd, many-reports.qmd]
      - section: In depth
        contents: [checks.qmd, models.qmd, files.qmd, reports.qmd, snapshots.qmd]
      - section: Reference
        contents: [api.qmd, reference.qmd, command-line.qmd, r.qmd]
      - section: Evidence
        contents: [real-data.qmd, verdicts.qmd, performance.qmd]
      - architecture.qmd
format:
  html:
    # The default theme would fetch its font from the web.
    theme: {light: default}
    toc: true
    grid: {body-width: 1000px}
    fontsize: 0.95em
    code-overflow: wrap
