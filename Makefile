PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
INSTALL := $(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --constraint constraints.txt

export PATH := $(BIN):$(PATH)
# The matrices are small, so extra BLAS threads only fight the other workers.
export OMP_NUM_THREADS := 1
# Every notebook imports the package, so let its bytecode be kept.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: book test lint lab export bench peers constraints clean

book: .venv/dev.installed
	TQDM_DISABLE=1 jupyter-book build . --all --warningiserror --keep-going
	@echo "Open $(CURDIR)/_build/html/index.html"

test: lint
	pytest --numprocesses auto --dist worksteal --nbmake tests nbs

lint: .venv/dev.installed
	python tools/tidy.py --check
	python tools/export.py --check
	ruff check .
	ruff format --check .
	mypy
	lint-imports

lab: .venv/dev.installed .venv/lab.installed
	TQDM_DISABLE=1 jupyter lab --LabApp.app_settings_dir=tools/lab --ServerApp.root_dir=. nbs/index.ipynb

export: .venv/dev.installed
	python tools/tidy.py
	ruff format nbs
	python tools/export.py

peers: .venv/peers.installed

bench: peers
	python benchmarks/run.py

constraints: $(BIN)/uv
	uv pip compile pyproject.toml --quiet --all-extras --group dev --group lab --group peers \
		--universal --python-version 3.11 --no-header --no-annotate --output-file constraints.txt

clean:
	rm -rf _build dist

$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet uv

.venv/%.installed: pyproject.toml constraints.txt | $(BIN)/uv
	$(INSTALL) --editable . --group $*
	@touch $@
