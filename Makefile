# Each target builds the environment that it needs. Only Python 3.11 or later has to be there.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Apart from VENV, so that it stays without torch after `make test`.
FAST_VENV ?= .venv-fast
FAST_BIN := $(FAST_VENV)/bin
INSTALL := -m pip install --quiet --disable-pip-version-check
PIP := $(BIN)/python $(INSTALL)
PYTEST_ARGS ?= -n 2 --dist loadfile
SLOW = $(shell grep '^tests' tests/slow.txt)

define lint_with
$(1)/ruff check .
$(1)/ruff format --check .
$(1)/mypy
$(1)/lint-imports --no-cache
endef

define make_venv
@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("launchspec needs Python 3.11 or later: try make PYTHON=python3.11")'
test -x $(1)/bin/python || $(PYTHON) -m venv $(1)
endef

.PHONY: generate check preflight test test-fast lint test-gpu public-files trace docs benchmark clean

generate: $(VENV)/.base
	$(BIN)/launchspec generate

check: $(VENV)/.base
	$(BIN)/launchspec generate --check

preflight: $(VENV)/.base
	$(BIN)/launchspec preflight 'qwen3-8b-*' qwen3-next-80b deepseek-v3.2

test: lint check
	PATH="$(abspath $(BIN)):$$PATH" $(BIN)/python -m pytest -ra --session-timeout 3000 $(PYTEST_ARGS)

# CI is emptied, since here a test that needs vLLM or another program is meant to skip.
test-fast: $(FAST_VENV)/.fast
	$(call lint_with,$(FAST_BIN))
	$(FAST_BIN)/launchspec generate --check
	@CI= PATH="$(abspath $(FAST_BIN)):$$PATH" $(FAST_BIN)/python -m pytest -q $(PYTEST_ARGS) \
		$(addprefix --ignore=,$(SLOW)) $(addprefix --deselect=,$(SLOW))

lint: $(VENV)/.test
	$(call lint_with,$(BIN))

# In the machine's own Python, which has torch, vLLM, FLA, pytest, hypothesis and launchspec.
test-gpu:
	$(PYTHON) -m pytest -ra -m gpu

public-files:
	$(PYTHON) tests/support/public_files.py

trace: $(VENV)/.trace
	$(BIN)/launchspec trace capture cpu -o build/traces/cpu
	$(BIN)/launchspec trace report build/traces/cpu

docs: $(VENV)/.base
	$(BIN)/launchspec schema --format markdown -o docs/reference/spec-keys.md
	$(BIN)/launchspec schema --format rules -o docs/reference/rules.md

benchmark: $(VENV)/.base
	$(PIP) rjsonnet gojsonnet
	$(BIN)/python benchmarks/manifests.py
	$(BIN)/python benchmarks/compiler.py

clean:
	rm -rf $(VENV) $(FAST_VENV) build dist

$(VENV)/.base: pyproject.toml
	$(call make_venv,$(VENV))
	$(PIP) --editable .
	$(BIN)/python -m compileall -q compiler runtime
	touch $@

$(FAST_VENV)/.fast: pyproject.toml requirements/fast.txt
	$(call make_venv,$(FAST_VENV))
	$(FAST_BIN)/python $(INSTALL) --requirement requirements/fast.txt --editable .
	$(FAST_BIN)/python -m compileall -q compiler runtime
	touch $@

$(VENV)/.trace: $(VENV)/.base requirements/torch.txt
	$(PIP) --requirement requirements/torch.txt --editable '.[trace,transformers]'
	touch $@

# vLLM comes without its dependencies, which are several GB of CUDA that the tests do not use.
$(VENV)/.test: $(VENV)/.base $(wildcard requirements/*.txt)
	$(PIP) --no-warn-conflicts $(addprefix --requirement ,$(wildcard requirements/*.txt))
	$(PIP) --no-deps vllm==0.25.0
	touch $@
