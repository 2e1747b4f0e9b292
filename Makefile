# Every target sets up what it needs. Pass further flags as FLAGS="--data_dir=...".
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
# Most of a test is spent tracing graphs, on one core.
PARALLEL ?= --numprocesses=2 --dist=worksteal

.PHONY: install quickstart lint test test-full benchmark docs

install: .venv/installed

.venv/installed: setup.cfg constraints.txt .python-version
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[pretrained,test]"
	touch $@

.venv-peers/installed: tests/peers/requirements.txt .python-version
	$(PYTHON) -m venv --clear .venv-peers
	.venv-peers/bin/pip install --quiet --requirement $<
	touch $@

quickstart: install
	$(BIN)/python -m binaries.train --config=quickstart --workdir=runs/quickstart $(FLAGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

test: lint
	$(BIN)/pytest $(PARALLEL) -m "not full"

test-full: lint
	$(BIN)/pytest $(PARALLEL)

benchmark: install .venv-peers/installed
	$(BIN)/python tests/peers/compare.py .venv-peers/bin/python --output=runs/benchmark/peers.json
	$(BIN)/python -m binaries.benchmark --output=runs/benchmark/alone.json $(FLAGS)

docs: install
	$(BIN)/python docs/update_tables.py
