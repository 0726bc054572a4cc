PYTHON ?= python3
BIN := .venv/bin

.PHONY: report gallery test lint

report: .venv/installed
	$(BIN)/diagnostics report data/boston.csv --target medv --to html,pdf -o reports

gallery: .venv/installed
	$(BIN)/diagnostics build reports_src -o reports/gallery

test: .venv/installed-for-tests
	$(BIN)/pytest -n auto

lint: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-for-tests: .venv/installed
	$(BIN)/pip install --quiet --editable '.[dask,notebook,test]'
	touch $@
