PYTHON ?= python3
BIN := .venv/bin

.PHONY: run check test test-postgresql test-clients bench bench-scale lint fuzz constraints

run: .venv/.runtime
	$(BIN)/ctxgc serve --demo $(ARGS)

check: .venv/.dev
	$(MAKE) --jobs=2 --output-sync=target lint test ARGS='-m "not (browser or fault or process or slow)" $(ARGS)'

test: .venv/.dev
	$(BIN)/pytest -n auto --dist worksteal $(ARGS)

test-postgresql: .venv/.dev
	TEST_DATABASE=postgresql $(BIN)/pytest -n auto --dist worksteal -m "not browser" $(ARGS)

# Real agents against a scripted provider. It needs npm, and is not part of CI.
CLIENTS := .venv/clients

test-clients: .venv/.dev $(CLIENTS)/.installed
	CLIENTS=$(CLIENTS) $(BIN)/pytest tests/clients -rP --show-capture=stdout $(ARGS)

$(CLIENTS)/.installed: tests/clients/package.json tests/clients/requirements.txt
	$(PYTHON) -m venv $(CLIENTS)/python
	$(CLIENTS)/python/bin/pip install --quiet --disable-pip-version-check -r tests/clients/requirements.txt
	cp tests/clients/package.json $(CLIENTS)
	npm install --prefix $(CLIENTS) --no-audit --no-fund
	touch $@

# RUNS is a folder of recorded agent runs. The others are optional: docs/benchmarks.md describes them.
bench: .venv/.dev
	@test -d "$(RUNS)" || { echo "usage: make bench RUNS=folder [CONVERSATIONS=folder] [SERVICE=files] [CHATS=folder]"; exit 2; }
	$(BIN)/pip install --quiet --disable-pip-version-check -c constraints.txt -e '.[bench]'
	$(BIN)/python benchmarks/retention.py "$(RUNS)" $(if $(PLOT),--plot "$(PLOT)")
	$(if $(CONVERSATIONS),$(BIN)/python benchmarks/retention.py "$(CONVERSATIONS)" --budget 32000)
	$(if $(SERVICE),$(BIN)/python benchmarks/retention.py $(SERVICE) --budget 4000)
	$(if $(CHATS),$(BIN)/python benchmarks/chats.py "$(CHATS)")
	$(BIN)/python -m benchmarks.turn "$(RUNS)"
	$(BIN)/python -m benchmarks.proxy
	$(BIN)/python -m benchmarks.agents
	$(BIN)/python -m benchmarks.waits
	$(BIN)/python benchmarks/habits.py "$(RUNS)"

# DATA is a folder for about 5 GB, which the first run fills and later runs use again.
bench-scale: .venv/.dev
	@test -n "$(DATA)" || { echo "usage: make bench-scale DATA=folder"; exit 2; }
	$(BIN)/python -m benchmarks.scale "$(DATA)" $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Each search gets about FUZZ_SECONDS of processor time, on each database.
FUZZ_SECONDS ?= 3
FUZZ := FUZZ_SECONDS=$(FUZZ_SECONDS) SCHEMATHESIS=$(CURDIR)/.venv/fuzz/bin/schemathesis \
	nice $(BIN)/pytest tests/fuzz --tb=short --show-capture=no

fuzz: .venv/.dev .venv/fuzz/bin/schemathesis
	$(FUZZ) $(ARGS)
	TEST_DATABASE=postgresql $(FUZZ) $(ARGS) || [ $$? = 5 ]  # 5: none of those chosen uses a database

# Apart, so that what it needs has no say in ctxgc's own versions.
.venv/fuzz/bin/schemathesis: | $(BIN)/pip
	$(PYTHON) -m venv .venv/fuzz
	.venv/fuzz/bin/pip install --quiet --disable-pip-version-check 'schemathesis>=4.32,<5'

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
