PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
EXTRAS := text,photos,dev

.PHONY: install run test lint lock

install: $(VENV)/.installed

# Options for `gmat serve` go in ARGS: make run ARGS="--port 9000"
run: install
	$(BIN)/gmat serve --demo $(ARGS)

# Options for pytest go in ARGS: make test ARGS="-k client"
test: lint
	$(BIN)/pytest $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Resolves pyproject.toml afresh. torch keeps its pin, and the builds for each platform bring their own GPU libraries.
lock:
	rm -rf build/lock
	$(PYTHON) -m venv build/lock
	build/lock/bin/pip install --quiet "$$(grep '^torch==' requirements.lock)" -e ".[$(EXTRAS)]"
	build/lock/bin/pip freeze --exclude-editable > build/lock/frozen
	sed -E -e 's/\+[a-z0-9.]+$$//' -e '/^(nvidia-|cuda-|triton==)/d' build/lock/frozen > requirements.lock
	rm -rf build/lock

$(VENV)/.installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gmat needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint requirements.lock --editable ".[$(EXTRAS)]"
	touch $@
