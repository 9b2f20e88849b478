# Every target sets up what it needs in $(VENV), and rebuilds dryserve if any source has changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

# Contents, not dates: a deleted file, a checkout or a new compiler must all cause a rebuild.
FINGERPRINT := { find src/dryserve -type f ! -name '*.pyc' -exec cksum {} + | sort; \
	cksum pyproject.toml setup.py constraints.txt; \
	echo "$$CC"; command -v cc gcc clang; $(BIN)/python --version; }

.PHONY: demo test lint bench bench-against bench-cluster bench-plan bench-break-even bench-sharing bench-serve bench-calibrate fit sweeps build clean

demo: build
	$(BIN)/dryserve plan examples/plans/support.yaml --html plan.html

test: build
	$(BIN)/python -m pytest $(ARGS)

bench: build
	$(BIN)/python benchmarks/speed.py $(ARGS)

bench-against: build
	$(BIN)/python benchmarks/against.py $(ARGS)

bench-cluster: build
	$(BIN)/python benchmarks/cluster.py $(ARGS)

bench-plan: build
	$(BIN)/python benchmarks/plan.py $(ARGS)

bench-break-even: build
	$(BIN)/python benchmarks/break_even.py $(ARGS)

bench-sharing: build
	$(BIN)/python benchmarks/sharing.py $(ARGS)

bench-serve: build
	$(BIN)/python benchmarks/serve.py $(ARGS)

bench-calibrate: build
	$(PIP) gguf
	PYTHONPATH=tests $(BIN)/python benchmarks/calibrate.py $(ARGS)

fit: build
	$(BIN)/python -m dryserve.calibration.fit $(ARGS)

sweeps: build
	$(BIN)/python -m dryserve.calibration.sweeps $(ARGS)

lint: build
	$(PIP) import-linter mypy ruff scipy-stubs types-PyYAML
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	PYTHONPATH=src $(BIN)/lint-imports

# An interpreted build is never recorded as done, so the next run tries to compile again.
build:
	@$(BIN)/python -m pip --version >/dev/null 2>&1 || { \
		$(PYTHON) -c 'import sys; sys.exit("dryserve needs Python 3.11 or later: try make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)' && \
		$(PYTHON) -m venv --clear $(VENV); }
	@$(FINGERPRINT) > $(VENV)/sources.now
	@cmp -s $(VENV)/sources.now $(VENV)/sources.built || { \
		echo "Building dryserve, which takes two or three minutes..." && \
		rm -f $(VENV)/sources.built && \
		$(PIP) '.[fit,test]' && \
		$(BIN)/dryserve --version | tee $(VENV)/version && \
		if grep -q compiled $(VENV)/version; then cp $(VENV)/sources.now $(VENV)/sources.built; fi; }

clean:
	rm -rf $(VENV) build dist plan.html src/*.egg-info
