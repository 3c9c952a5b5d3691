# Each target builds the environment that it needs. Only Python 3.11 or later has to be there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check
PYTEST_ARGS ?= -n 2 --dist loadfile

.PHONY: generate check test lint test-gpu trace docs benchmark clean

generate: $(VENV)/.base
	$(BIN)/launchspec generate

check: $(VENV)/.base
	$(BIN)/launchspec generate --check

test: lint check
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pytest -ra $(PYTEST_ARGS)

lint: $(VENV)/.test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# In the machine's own Python, which has torch, vLLM, FLA, pytest, hypothesis and launchspec.
test-gpu:
	$(PYTHON) -m pytest -ra -m gpu

trace: $(VENV)/.trace
	$(BIN)/launchspec trace capture cpu -o build/traces/cpu
	$(BIN)/launchspec trace report build/traces/cpu

docs: $(VENV)/.base
	$(BIN)/launchspec schema --format markdown -o docs/reference.md
	$(BIN)/launchspec schema --format rules -o docs/rules.md

benchmark: $(VENV)/.base
	$(PIP) rjsonnet gojsonnet
	$(BIN)/python benchmarks/compiler.py

clean:
	rm -rf $(VENV) build dist

$(VENV)/.base: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("launchspec needs Python 3.11 or later: try make PYTHON=python3.11")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(PIP) --editable .
	$(BIN)/python -m compileall -q compiler runtime
	touch $@

$(VENV)/.trace: $(VENV)/.base requirements/torch.txt
	$(PIP) --requirement requirements/torch.txt --editable '.[trace,transformers]'
	touch $@

# vLLM comes without its dependencies, which are several GB of CUDA that the tests do not use.
$(VENV)/.test: $(VENV)/.base $(wildcard requirements/*.txt)
	$(PIP) --no-warn-conflicts $(addprefix --requirement ,$(wildcard requirements/*.txt))
	$(PIP) --no-deps vllm==0.25.0
	touch $@
