PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --quiet --constraint constraints.txt
BUILD_INPUTS := pyproject.toml constraints.txt hatch_build.py $(wildcard web/*.*) $(shell find web/board/src web/graphiql -type f)

.PHONY: demo test test-quick check bench pictures schema settings constraints

demo: .venv/installed .venv/installed-rattler
	@echo "Looking for Helm and kustomize. The first run installs them from conda-forge."
	PATH="$$($(BIN)/python -m tests.lab.demo_path || echo "$$PATH")" $(BIN)/gitops-gateway serve --demo

test: .venv/installed-dev
	$(BIN)/python -m tests.lab.tools
	$(BIN)/python -m tests.lab.node
	$(BIN)/python -m compileall -q gateway
	$(BIN)/pytest --numprocesses 2 --dist loadgroup -rs

test-quick: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup -rs -m "not slow"

check: .venv/installed-dev web/node_modules
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/gitops-gateway schema | diff -u schema.graphql -
	cd web && npm run --silent check

bench: .venv/installed-dev
	$(BIN)/python -m bench

pictures: .venv/installed-dev
	path="$$($(BIN)/python -m tests.lab.demo_path)" && PATH="$$path" $(BIN)/python -m docs.pictures

schema: .venv/installed
	$(BIN)/gitops-gateway schema > schema.graphql

settings: .venv/installed
	$(BIN)/python -m docs.settings_page

constraints: .venv/installed-dev
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --extra dev --upgrade --no-header --no-annotate \
		--output-file constraints.txt pyproject.toml

web/node_modules: web/package-lock.json
	cd web && npm ci --ignore-scripts --no-audit --no-fund

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: $(BUILD_INPUTS) | $(BIN)/python
	$(PIP) --editable .
	touch $@

# The demo serves without it, and the next run tries again.
.venv/installed-rattler: constraints.txt | .venv/installed
	-$(PIP) py-rattler && touch $@

.venv/installed-dev: $(BUILD_INPUTS) | $(BIN)/python
	$(PIP) --editable '.[dev]'
	touch .venv/installed .venv/installed-rattler $@
