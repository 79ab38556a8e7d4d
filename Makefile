# `make demo` and `make test` each install what they need into .venv.
PYTHON ?= python$(shell cat .python-version)
VENV ?= .venv
EXTRAS ?= test
BIN := $(VENV)/bin
DEMO := build/demo

.PHONY: demo slurm test lint format clean
.DELETE_ON_ERROR:

demo: $(VENV)/installed
	$(BIN)/sepcli featurize examples/demo/enrol -o $(DEMO)/feats.h5
	$(BIN)/sepcli train-si $(DEMO)/feats.h5 -o $(DEMO)/si.h5
	$(BIN)/sepcli train-sd $(DEMO)/feats.h5 --model $(DEMO)/si.h5 -o $(DEMO)/sd.h5
	$(BIN)/sepcli mix examples/demo/recipe.csv --root examples/demo -o $(DEMO)/ref
	$(BIN)/sepcli separate $(DEMO)/ref/mix --model $(DEMO)/sd.h5 --speakers ann,bob -o $(DEMO)/out
	$(BIN)/sepcli score $(DEMO)/out --reference $(DEMO)/ref
	@echo "The speech is synthetic. Listen to $(DEMO)/ref/mix, then to $(DEMO)/out/s1 and s2."

# Runs examples/cluster on a one-node Slurm of its own. Needs Debian's slurm-wlm and munge.
slurm: $(VENV)/installed
	SEPCLI=$(BIN)/sepcli examples/cluster/check-slurm.sh build/slurm

# With EXTRAS=test,train, the training recipes are tested too.
test: lint
	$(BIN)/pytest -q

lint: $(VENV)/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/installed-test
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

clean:
	rm -rf build dist

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/installed-test: $(VENV)/installed
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$(EXTRAS)]'
	touch $@
