PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
FLOORS ?= .venv-floors
EXTRAS := text,photos,dev

.PHONY: install run test test-floors lint lock

install: $(VENV)/.installed

# Options for `gmat serve` go in ARGS: make run ARGS="--port 9000"
run: install
	$(BIN)/gmat serve --demo $(ARGS)

# Options for pytest go in ARGS: make test ARGS="-k client". Each process starts servers of its own.
test: lint
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4 $(ARGS)

# The tests again, in an environment of their own, with each dependency at the floor that pyproject.toml states.
test-floors:
	test -x $(FLOORS)/bin/pip || $(PYTHON) -m venv $(FLOORS)
	grep -v '^requires' pyproject.toml | grep -oE '"[^" ]+>=[0-9.]+"' | tr -d '"' \
		| sed -E 's/(\[.*\])?>=/==/' > $(FLOORS)/floors.txt
	$(FLOORS)/bin/pip install --quiet --constraint $(FLOORS)/floors.txt --editable ".[$(EXTRAS)]"
	$(FLOORS)/bin/pytest --numprocesses=auto --maxprocesses=4 -W ignore::pytest.PytestRemovedIn10Warning $(ARGS)

# mypy follows no import hooks, so it finds the renamed packages through links.
lint: install
	mkdir -p $(VENV)/links
	for name in app worker migrations; do ln -sfn "$(CURDIR)/$$name" $(VENV)/links/gmat_$$name; done
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	MYPYPATH=$(VENV)/links $(BIN)/mypy
	$(BIN)/lint-imports --no-logo

# Resolves pyproject.toml afresh, keeping torch's pin. Each build of torch pins its own GPU libraries.
lock: install
	$(BIN)/pip install --quiet --dry-run --ignore-installed --report $(VENV)/resolved.json \
		"$$(grep '^torch==' requirements.lock)" ".[$(EXTRAS)]"
	$(BIN)/python -c 'import json, sys; [print("{name}=={version}".format(**item["metadata"])) for item in json.load(sys.stdin)["install"]]' \
		< $(VENV)/resolved.json | grep -vE '^(gmat-service|nvidia-|cuda-|triton==)' | cut -d + -f 1 | LC_ALL=C sort -f > requirements.lock

$(VENV)/.installed: pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("gmat needs Python 3.11 or later. Name one: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --constraint requirements.lock --editable ".[$(EXTRAS)]"
	touch $@
