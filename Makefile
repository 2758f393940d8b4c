PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: test test-quick test-oldest demo lint bench gpu-check

# Files start in the order of their names. By default those with the fewest tests would start last,
# and the slowest file, which has few, would then run alone.
test: $(VENV)/.dev
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

# For every day: no mock GPU, no other framework, no simulation, and no test that starts a process.
QUICK := contract metrics validation inputs stats streaming numba_backend
test-quick: $(VENV)/.dev
	GPUAUC_TEST_BACKENDS=numpy,numba $(BIN)/python -m pytest -q -n 2 $(addprefix tests/,$(QUICK)) \
		-k "not coverage" --ignore tests/inputs/test_jax.py

# The metrics override private hooks of torchmetrics. `test` has its newest release, and this the
# oldest that pyproject.toml allows.
OLDEST := $(shell sed -n 's/.*"torchmetrics>=\([0-9.]*\)".*/\1/p' pyproject.toml)
test-oldest: $(VENV)/.dev
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target build/oldest torchmetrics==$(OLDEST)
	PYTHONPATH=build/oldest $(BIN)/python -m pytest tests/torch_adapter/test_collections.py \
		tests/torch_adapter/test_wrappers.py tests/torch_adapter/test_life_cycle.py \
		-k "not operations and not compile and not missing"

demo: $(VENV)/.demo
	$(BIN)/python examples/demo.py

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: $(VENV)/.dev
	$(BIN)/python -m bench

# Runs in the Python that it is given, and installs nothing.
gpu-check:
	$(PYTHON) -m tests.gpu_check

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.demo: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable . scikit-learn
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[dev,bench]"
	touch $@
