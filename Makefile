# Every target sets up what it needs in $(VENV), and rebuilds dryserve if any source has changed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
INSTALL := $(PIP) install -c constraints.txt

# Contents, not dates: a deleted file, a checkout or a new compiler must all cause a rebuild.
FINGERPRINT := { find src/dryserve -type f ! -name '*.pyc' -exec cksum {} + | sort; \
	cksum pyproject.toml setup.py constraints.txt; \
	echo "$$CC"; command -v cc gcc clang; $(BIN)/python --version; }

BENCHMARKS := $(addprefix bench-,against cluster scale trace plan break-even sharing serve)
.PHONY: demo test test-all lint bench $(BENCHMARKS) bench-calibrate fit sweeps build wheel packages clean

demo: build
	$(BIN)/dryserve plan examples/plans/support.yaml --html plan.html

test: build
	$(BIN)/python -m pytest -n auto --maxprocesses 8 --dist worksteal -m 'not slow' $(ARGS)

test-all:
	$(MAKE) test ARGS="-m '' $(ARGS)"

bench: build
	$(BIN)/python benchmarks/speed.py $(ARGS)

$(BENCHMARKS): bench-%: build
	$(BIN)/python benchmarks/$(subst -,_,$*).py $(ARGS)

bench-calibrate: build
	$(INSTALL) gguf
	PYTHONPATH=tests $(BIN)/python benchmarks/calibrate.py $(ARGS)

fit: build
	$(BIN)/python -m dryserve.calibration.fit $(ARGS)

sweeps: build
	$(BIN)/python -m dryserve.calibration.sweeps $(ARGS)

lint: build
	$(INSTALL) import-linter mypy ruff scipy-stubs types-PyYAML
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
		echo "Building dryserve, which takes a minute or two..." && \
		rm -f $(VENV)/sources.built && \
		$(MAKE) --silent -j 2 wheel packages && \
		$(PIP) install --no-deps --force-reinstall $(VENV)/wheel/*.whl && \
		$(BIN)/dryserve --version | tee $(VENV)/version && \
		if grep -q compiled $(VENV)/version; then cp $(VENV)/sources.now $(VENV)/sources.built; fi; }

# The two halves of a build, which run side by side.
wheel:
	rm -rf $(VENV)/wheel
	PIP_COMPILE=0 $(PIP) wheel --no-deps --wheel-dir $(VENV)/wheel .

packages:
	$(BIN)/python -c 'import tomllib; project = tomllib.load(open("pyproject.toml", "rb"))["project"]; \
		extras = project["optional-dependencies"]; \
		print(*project["dependencies"], *extras["fit"], *extras["test"], sep="\n")' > $(VENV)/packages.txt
	$(INSTALL) -r $(VENV)/packages.txt

clean:
	rm -rf $(VENV) build dist plan.html src/*.egg-info
