PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
CODE := volmotion tests benchmarks examples models

.PHONY: install demo test lint schemas

install: $(INSTALLED)

# torch is pinned here, and only here, to the release that the tests and figures were made with.
$(INSTALLED): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(INSTALLED)
	$(BIN)/volmotion demo --overwrite

test: $(INSTALLED)
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/ruff check $(CODE)
	$(BIN)/ruff format --check $(CODE)
	$(BIN)/mypy
	$(BIN)/lint-imports

schemas: $(INSTALLED)
	$(BIN)/python -m volmotion.cli.schemas data_specs
