PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-postgresql bench bench-scale lint constraints

run: .venv/.runtime
	$(BIN)/ctxgc serve --demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

test-postgresql: .venv/.dev
	TEST_DATABASE=postgresql $(BIN)/pytest -n auto --dist worksteal $(ARGS)

# RUNS is a folder of recorded agent runs. CHATS, a folder of LoCoMo conversations, is optional.
bench: .venv/.runtime
	@test -d "$(RUNS)" || { echo "usage: make bench RUNS=folder [CHATS=folder]"; exit 2; }
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[bench]'
	$(BIN)/python benchmarks/retention.py "$(RUNS)" $(PLOT)
	$(if $(CHATS),$(BIN)/python benchmarks/chats.py "$(CHATS)")
	$(BIN)/python benchmarks/turn.py "$(RUNS)"

# DATA is a folder for about 5 GB, which the first run fills and later runs use again.
bench-scale: .venv/.dev
	@test -n "$(DATA)" || { echo "usage: make bench-scale DATA=folder"; exit 2; }
	$(BIN)/python -m benchmarks.scale "$(DATA)" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Pins what is installed now. Upgrade in .venv first.
constraints: .venv/.dev
	$(BIN)/pip freeze --exclude-editable > constraints.txt

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "ctxgc needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e .
	touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[dev]'
	touch $@ .venv/.runtime
