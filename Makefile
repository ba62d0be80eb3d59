# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
PINS ?= requirements/development.txt
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses=4 --dist=loadgroup

.PHONY: demo test test-slow lint docs benchmark test-oldest test-newest check-installs

demo: $(VENV)/.examples
	MPLBACKEND=Agg $(BIN)/python examples/plot_demo.py

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.test
	$(PYTEST) -m slow

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Also runs every example.
docs: $(VENV)/.dev
	$(BIN)/sphinx-build -W --keep-going -q -E docs docs/_build/html
	$(BIN)/python examples/dask_search.py

# make benchmark ONLY="linear-speed quality" DATA=folder
benchmark: $(VENV)/.benchmark
	$(BIN)/python -m benchmarks $(ONLY) $(if $(DATA),--data $(DATA))

test-oldest test-newest: test-%:
	$(MAKE) test VENV=.venv-$* PINS=requirements/$*.txt

check-installs: $(VENV)/.dev
	bash .ci/check-installs $(BIN)/python

# A stamp for each extra of setup.cfg.
$(VENV)/.%: setup.cfg $(PINS)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q -c $(PINS) -e ".[$*]"
	touch $@
