PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test test-lowest lint bench-install lock

install: $(VENV)/installed

$(VENV)/installed: pyproject.toml requirements.lock
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements.lock
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	$(BIN)/python -m compileall -q bigsub
	touch $@

demo: install
	$(BIN)/bigsub demo

test: install
	$(BIN)/pytest -n 2 --dist worksteal $(PYTEST_ARGS)

# Needs uv. Each dependency that users get is at the lowest version that pyproject.toml allows.
test-lowest:
	uv venv --quiet --clear --python 3.11 $(VENV)-lowest
	uv pip compile pyproject.toml --extra s3 --extra parquet --extra tiff --extra onnx \
		--extra photos --extra slurm --extra experiments --quiet \
		--python-version 3.11 --resolution lowest-direct --no-deps --output-file $(VENV)-lowest/lowest.txt
	uv pip install --quiet --python $(VENV)-lowest --constraint $(VENV)-lowest/lowest.txt --editable ".[dev]"
	$(VENV)-lowest/bin/pytest -n 2 --dist worksteal $(PYTEST_ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench-install: install
	$(BIN)/python -m pip install --quiet -c requirements.lock --editable ".[bench]"

# Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-header --no-annotate --quiet --output-file requirements.lock
