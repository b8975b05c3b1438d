PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: demo test test-slow lint wheel-check bench-tools

demo: .venv/has-package
	$(BIN)/regretless demo

test: .venv/has-test
	$(BIN)/pytest --numprocesses 2 --dist worksteal -rs -m "not slow"

test-slow: .venv/has-test
	$(BIN)/pytest --numprocesses 2 --dist worksteal -rs -m slow

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/has-lint
	bash .ci/check-wheel

bench-tools: .venv/has-bench

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11 ...")'
	$(PYTHON) -m venv .venv

.venv/has-package: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) .
	@touch $@

.venv/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) '.[all,$*]'
	@touch $@
