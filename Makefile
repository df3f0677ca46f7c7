# Every target sets up what it needs in .venv. Only Python 3.11 or later is assumed.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO := build/demo
LOWEST := build/lowest
PYTEST_OPTIONS ?= --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo test test-lowest lint check-wheel fixture figures clean

demo: $(VENV)/.core
	@mkdir -p $(DEMO)
	$(BIN)/druthers simulate --users 300 --items 10 --answers 15 --seed 1 --out $(DEMO)/answers.csv --truth $(DEMO)/truth.csv --overwrite
	$(BIN)/druthers fit $(DEMO)/answers.csv --out $(DEMO)/model.druthers
	$(BIN)/druthers rank $(DEMO)/model.druthers --user u7
	$(BIN)/druthers report $(DEMO)/model.druthers --out $(DEMO)/report.html

# The tests start many processes. Each would compile the source again where bytecode is switched
# off, and BLAS's idle threads would spin on the other tests' cores.
test test-lowest: export PYTHONDONTWRITEBYTECODE =
test test-lowest: export OPENBLAS_NUM_THREADS = 1

test: $(VENV)/.test
	$(BIN)/pytest $(PYTEST_OPTIONS)

# The tests on the oldest release of each direct dependency that pyproject.toml allows.
test-lowest: $(VENV)/.uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable '.[test]'
	$(LOWEST)/bin/pytest $(PYTEST_OPTIONS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

check-wheel: $(BIN)/python
	bash .ci/check-wheel $(BIN)/python

fixture: $(VENV)/.test
	$(BIN)/python tests/fixtures/make_model_fixture.py
	$(BIN)/python tests/fixtures/make_survey_fixture.py

# Reruns every benchmark, which takes hours, and rewrites the figures in the README and docs/.
figures: $(VENV)/.benchmarks
	$(BIN)/python benchmarks/figures.py "$(or $(DATA),$(error Give the data: make figures DATA=FOLDER))" $(if $(ONLY),--only $(ONLY))

clean:
	rm -rf build dist .venv

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "druthers needs Python 3.11 or later: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.core: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

$(VENV)/.uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check 'uv>=0.8'
	@touch $@

$(VENV)/.test $(VENV)/.dev $(VENV)/.benchmarks: $(VENV)/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
