PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin

.PHONY: demo test lint gpu

demo: .venv/installed
	$(BIN)/raygan demo

test: .venv/installed
	$(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: .venv/installed
	$(BIN)/python -c 'import sys; from raygan.devices import find_gpus; gpus = find_gpus(); sys.exit(None if gpus.usable else gpus.problem or "Torch finds no GPU.")'
	for batch in 10 64; do $(BIN)/raygan bench dm-gan --batch-size $$batch --random-backbones --json; done
	$(BIN)/pytest -m gpu --numprocesses auto --maxprocesses 8

.venv/installed: pyproject.toml constraints.txt .python-version
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
