PYTHON ?= python3
NEWEST_PYTHON ?= 3.15
BIN := .venv/bin

.PHONY: report gallery docs test lint fuzz test-oldest test-newest

report: .venv/installed
	$(BIN)/diagnostics report data/boston.csv --target medv --to html,pdf -o reports

gallery: .venv/installed
	$(BIN)/diagnostics build reports_src -o reports/gallery

docs: .venv/installed-for-tests
	rm -rf build/docs
	$(BIN)/python -m docs.site build/docs
	$(BIN)/diagnostics quarto render build/docs
	@echo "The manual is at build/docs/_site/index.html"

test: .venv/installed-for-tests
	$(BIN)/pytest -n auto

fuzz: .venv/installed-for-tests
	$(BIN)/pytest -n auto --hypothesis-profile long tests/test_fuzzing.py

# Old libraries warn of each other's later versions, which says nothing of ours.
test-oldest: .venv/installed-for-tests
	$(BIN)/uv venv --clear --seed --python 3.11 build/oldest
	$(BIN)/python -m tests.floors > build/floors.txt
	$(BIN)/uv pip install --python build/oldest --constraint build/floors.txt --editable '.[dask,notebook,test]'
	build/oldest/bin/pytest -n auto -W ignore::DeprecationWarning

test-newest: .venv/installed-for-tests
	$(BIN)/uv venv --clear --seed --python $(NEWEST_PYTHON) build/newest
	$(BIN)/uv pip install --python build/newest --upgrade --editable '.[dask,notebook,test]'
	build/newest/bin/pytest -n auto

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
