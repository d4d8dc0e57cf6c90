PYTHON ?= python3
BIN := .venv/bin
NEWEST := $(CURDIR)/.venv-newest
PYTEST := -m pytest -q -n 2 --dist loadgroup

BIOME := npx --yes @biomejs/biome@2.6.12
RUNTIME := build/pyodide

.PHONY: demo test test-newest try-extras lint lint-page runtime docs gallery bench

demo: .venv/examples.installed
	$(BIN)/python simulations/demo.py

test: .venv/dev.installed
	$(BIN)/python $(PYTEST)

# The newest Python and libraries, without torch. The environment is made afresh, or it would not stay the newest.
test-newest:
	rm -rf "$(NEWEST)"
	micromamba create --quiet --yes --prefix "$(NEWEST)" --override-channels --channel conda-forge python pip
	"$(NEWEST)/bin/python" -m pip install --quiet --prefer-binary --editable ".[test]"
	"$(NEWEST)/bin/python" --version
	"$(NEWEST)/bin/python" $(PYTEST)

# Slow, since each extra gets an environment of its own: run it when the dependencies change.
try-extras:
	PYTHON=$(PYTHON) .ci/try-extras $(ONLY)

lint: .venv/dev.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two need Node.
lint-page:
	$(BIOME) ci --error-on-warnings

runtime: $(RUNTIME)/fetched

$(RUNTIME)/fetched: .ci/fetch-runtime ctrl_momentum/lab/export.py | $(BIN)/python
	PYTHON=$(BIN)/python .ci/fetch-runtime $(RUNTIME)
	touch $@

docs: .venv/dev.installed
	rm -rf docs/generated site
	$(BIN)/sphinx-build --fail-on-warning --quiet --fresh-env --doctree-dir build/doctrees docs site
	$(BIN)/ctrl-momentum lab --export site/lab

gallery: .venv/dev.installed
	$(BIN)/python docs/draw_gallery.py $(ONLY)

bench: .venv/bench.installed
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --prefer-binary --editable ".[$*]"
	touch $@
