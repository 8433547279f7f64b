PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test slow-test lint docs-test benchmark

demo: .venv/.product
	$(BIN)/rlclt run FrozenLake-v1 --out demo-result --overwrite

test: .venv/.dev
	$(BIN)/pytest -q -n auto --maxprocesses 4 --dist worksteal

slow-test: .venv/.dev
	$(BIN)/pytest -q -m slow

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs-test: .venv/.dev
	$(BIN)/pytest -q -m manual -n auto --maxprocesses 4 tests/test_manual.py

benchmark: .venv/.benchmark
	for script in $$(grep -l __main__ benchmarks/*.py); do \
		$(BIN)/python $$script || exit 1; \
	done

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev .venv/.benchmark: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install -q -e '.[$*]'
	touch $@ .venv/.product
