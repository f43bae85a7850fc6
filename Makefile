PYTHON ?= python3
BIN := .venv/bin
# Through the environment, so that the pins also reach the build backend.
INSTALL := PIP_CONSTRAINT=constraints.txt PIP_BUILD_CONSTRAINT=constraints.txt \
	$(BIN)/python -m pip install --disable-pip-version-check --editable
# Shortens pip's hundreds of lines to a dot for each package. Its errors go to stderr, so they still show.
PROGRESS := tee .venv/install.log | { while read -r line; do case $$line in \
	Collecting*) printf . ;; "Installing collected"*) printf '\nFetched. Unpacking...' ;; esac; done; echo; } >&2
FAILED := { echo "The installation failed. .venv/install.log has pip's whole output." >&2; exit 1; }
# Without cached bytecode, each of the many processes that the tests start compiles the source again.
unexport PYTHONDONTWRITEBYTECODE
PYTEST := $(BIN)/python -m pytest --numprocesses auto --maxprocesses 8 --dist worksteal

.PHONY: run test test-slow lint docs bench chaos

run: .venv/installed
	@$(BIN)/threadhand $(ARGS)

test: .venv/installed-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/installed-dev
	$(PYTEST) -m slow $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/installed-dev
	$(BIN)/python -m tests.docs.generate

bench: .venv/installed-dev
	$(BIN)/python -m tests.bench $(PARTS) $(ARGS)

chaos: .venv/installed-dev
	$(BIN)/python -m tests.chaos $(ARGS)

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Threadhand needs Python 3.11 or newer. Name one, as in: make run PYTHON=python3.11" >&2; exit 2; }
	@$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Threadhand into .venv, which takes a minute or two" >&2
	@rm -f $@; { $(INSTALL) . && touch $@; } | $(PROGRESS); test -f $@ || $(FAILED)

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing Threadhand and its development tools into .venv" >&2
	@rm -f $@; { $(INSTALL) '.[postgres,mysql,cluster,otel,dev]' && touch .venv/installed $@; } | $(PROGRESS); test -f $@ || $(FAILED)
