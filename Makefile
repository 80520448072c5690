PYTHON ?= python3
BIN := .venv/bin
BASELINE ?= ../shared/baseline/literal.py

.PHONY: demo test pytest quick lint bench gpu-check install versions

demo: install
	$(BIN)/sketchlab run demo

# Side by side, since mypy uses one core.
test: install
	$(MAKE) --no-print-directory --jobs 2 lint pytest

pytest: install
	$(BIN)/pytest --numprocesses 2 --dist worksteal

# For everyday use: no Ray, no MLflow server, no browser.
quick: lint
	$(BIN)/pytest -m "not slow"

lint: install
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: install
	$(BIN)/python benchmarks/bench.py $(BASELINE) $(PARTS)

# It installs nothing, so that it also runs on a GPU machine's own Python.
gpu-check:
	PYTHONPATH=platform:models:$$PYTHONPATH $(firstword $(wildcard $(BIN)/python) $(PYTHON)) benchmarks/gpu_check.py \
		$(addprefix --baseline ,$(wildcard $(BASELINE))) $(OPTIONS)

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt pip
	$(BIN)/pip install --quiet --constraint constraints.txt --build-constraint constraints.txt \
		--no-compile --editable ".[dev,masks]"
	@# pip would compile on one core. Some packages hold files that are not meant to compile.
	$(BIN)/python -m compileall -qq -j 0 .venv/lib || true
	touch $@

# Renews constraints.txt. Commit it once `make test` passes.
versions:
	$(PYTHON) .ci/renew_versions.py
