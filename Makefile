PYTHON ?= python3
BIN := .venv/bin

# The environment that holds the oldest versions which pyproject.toml admits.
LOWEST ?= .venv-lowest

.PHONY: demo test test-lowest

demo: .venv/installed-base
	$(BIN)/scalesplit demo

test: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal

test-lowest: $(LOWEST)/installed
	OMP_NUM_THREADS=1 $(LOWEST)/bin/pytest -q -n 2 --dist worksteal $(TESTS)

# The second install adds the test tools, and keeps the versions that the first one chose.
$(LOWEST)/installed: pyproject.toml
	$(PYTHON) -m venv --clear $(LOWEST)
	$(LOWEST)/bin/python -m pip install --quiet uv
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[all]'
	$(LOWEST)/bin/uv pip install --quiet --python $(LOWEST) --editable '.[dev]'
	touch $@

.venv/installed-%: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.$(filter-out [base],[$*])'
	touch $@
