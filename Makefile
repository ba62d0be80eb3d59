# Each target sets up the virtual environment that it needs.
PYTHON ?= python3
VENV ?= .venv
PINS ?= requirements/development.txt
KERNEL := setup.py pyproject.toml $(wildcard sklearn_ordinal/_kernel/*.pyx sklearn_ordinal/_kernel/*.h)
BIN := $(VENV)/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --maxprocesses=4 --dist=loadgroup

.PHONY: demo test test-slow test-numpy lint docs benchmark test-oldest test-newest check-installs

demo: $(VENV)/.examples
	MPLBACKEND=Agg $(BIN)/python examples/plot_demo.py

test: $(VENV)/.test
	$(PYTEST) -m "not slow"

test-slow: $(VENV)/.dev $(VENV)/oldest-onnxruntime
	OLDEST_ONNXRUNTIME=$(abspath $(VENV))/oldest-onnxruntime $(PYTEST) -m slow

# Exported graphs must also run on this one.
$(VENV)/oldest-onnxruntime: requirements/oldest.txt | $(VENV)/.dev
	rm -rf $@
	$(BIN)/pip install -q --no-deps --target $@ -c requirements/oldest.txt onnxruntime

# What sums over rows, as it runs where there was no compiler.
test-numpy: $(VENV)/.test
	SKLEARN_ORDINAL_KERNEL=numpy $(PYTEST) -m "not slow" tests/linear tests/inference \
		tests/test_promises.py
	SKLEARN_ORDINAL_KERNEL=numpy $(PYTEST) tests/estimators/test_dask.py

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

# A stamp for each extra of setup.cfg. Installing also compiles the kernel. A build that
# fails stops no installation, so the last one is removed first.
$(VENV)/.%: setup.cfg $(PINS) $(KERNEL)
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	rm -f sklearn_ordinal/_kernel/passes$$($(BIN)/python -c \
		"import sysconfig; print(sysconfig.get_config_var('EXT_SUFFIX'))")
	$(BIN)/pip install -q -c $(PINS) -e ".[$*]"
	touch $@
