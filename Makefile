PYTHON ?= python3
BIN := .venv/bin

# Some images set it, and each of the tests' hundreds of processes would then compile the source anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test lint docs interop soak bench translations

demo: .venv/installed
	@$(BIN)/lineagewatch demo $(ARGS)

# Most of the time goes into waiting for brokers, so there are more workers than a small machine has cores.
test: .venv/installed-dev
	$(BIN)/pytest -q -n 3 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Builds the manual into build/manual. With ARGS=serve, it is served on 127.0.0.1:8000 instead.
docs: .venv/installed-dev
	$(BIN)/python -m mkdocs $(or $(ARGS),build)

interop: .venv/installed-dev
	$(BIN)/pytest -m interop $(ARGS)

soak: .venv/installed-dev
	$(BIN)/pytest -s -m soak $(ARGS)

bench: .venv/installed-dev
	$(BIN)/python -m ops.bench $(ARGS)

translations: .venv/installed-dev
	$(BIN)/python -m ops.translations

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

# The topic files and the runbooks are copied in, even by an editable install.
SOURCES := pyproject.toml producers/pyproject.toml $(wildcard topics/* ops/runbooks/*)
PIP_INSTALL := $(BIN)/python -m pip install -q --disable-pip-version-check

.venv/installed: EXTRAS := pipeline,tables
.venv/installed-dev: EXTRAS := dev

# As a dependency, the emitter is installed as a copy. The second command makes it editable too.
.venv/installed .venv/installed-dev: $(SOURCES) | $(BIN)/python
	@echo "Installing into .venv ..."
	@$(PIP_INSTALL) -e '.[$(EXTRAS)]'
	@$(PIP_INSTALL) --no-deps -e producers
	@touch $@ .venv/installed
