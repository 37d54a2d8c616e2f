PYTHON ?= python3
# Where the archives will be published. Unset, the krew manifest names the local files.
RELEASE_URL ?=
# The shapes to measure: see `python -m scripts.bench --help`.
SHAPES ?=
# Which scenarios the controllers judge: see `python -m tests.conformance --help`.
SCENARIOS ?= --generate 300 --generate-releases 100 --split

BIN := .venv/bin
INSTALLED := .venv/.installed
PIP := $(BIN)/python -m pip --quiet --disable-pip-version-check
# One version for every Python where possible, because one archive serves them all.
COMPILE := $(BIN)/uv pip compile --quiet --universal --python-version 3.11 --fork-strategy fewest \
	--custom-compile-command 'make lock'

.PHONY: help demo test conformance lint dist bench lock

help: ## List these targets
	@sed -n 's/^\([a-z]*\):.*## /make \1\t/p' Makefile

demo: $(INSTALLED) ## Diff a small fleet against a throwaway cluster, and stop a bad merge
	@$(BIN)/python -m scripts.demo

test: lint ## Run every check and test
	@# Where Python may not write bytecode, each of some thousand runs would compile the package again.
	$(BIN)/python -m compileall -q kubectl_fluxdiff
	$(BIN)/pytest -n 2

conformance: $(INSTALLED) ## Let the real controllers in $FLUX_CONTROLLERS judge our predictions
	$(BIN)/python -m tests.conformance $(SCENARIOS)

lint: $(INSTALLED) ## Check style, types, imports and workflows
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	tools=$$($(BIN)/python -m scripts.tools) && PATH="$$tools:$$PATH" actionlint

dist: $(INSTALLED) ## Build the wheel, the archives and the krew manifest
	$(BIN)/python -m scripts.release --release-url='$(RELEASE_URL)'

bench: $(INSTALLED) ## Time the diff beside flux's
	$(BIN)/python -m scripts.bench $(SHAPES)

lock: | $(BIN)/uv ## Lock the dependencies; UPGRADE=1 takes their newest versions
	$(COMPILE) pyproject.toml --group dev $(if $(UPGRADE),--upgrade) --output-file requirements/dev.txt
	$(COMPILE) pyproject.toml --group archive --constraints requirements/dev.txt \
		--excludes requirements/archive-excludes.txt --generate-hashes --no-annotate --output-file requirements/archive.txt

$(INSTALLED): pyproject.toml requirements/dev.txt | $(BIN)/pip
	$(PIP) install --requirement requirements/dev.txt
	$(PIP) install --no-deps --no-build-isolation --editable .
	@$(BIN)/python -m pip check >/dev/null || { echo 'error: the lock is behind pyproject.toml: run make lock' >&2; exit 1; }
	@touch $@

# Not $(INSTALLED), which fails while the lock is out of date.
$(BIN)/uv: | $(BIN)/pip
	$(PIP) install --constraint requirements/dev.txt uv

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "error: set PYTHON to Python 3.11 or later")'
	$(PYTHON) -m venv .venv
