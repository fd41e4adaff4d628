# Each target sets up all that it needs in .venv. Only Python 3.11+ and Rust must be installed.

PYTHON ?= python3
BIN := .venv/bin
EXTENSION := .venv/.extension
CORE := Cargo.toml Cargo.lock $(shell find src -name '*.rs')

.PHONY: demo test lint bench dist clean

demo: .venv/.demo $(EXTENSION)
	$(BIN)/python examples/demo.py

test: .venv/.test $(EXTENSION)
	cargo test
	$(BIN)/python -m pytest

lint: .venv/.lint $(EXTENSION)
	cargo fmt --check
	PYO3_PYTHON=$(CURDIR)/$(BIN)/python cargo clippy --all-targets --features python -- -D warnings
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml kentroid._kentroid

# For example: make bench CELLS="'lloyd/*' 'kmodes/*'". CELLS=--list names them all.
bench: .venv/.bench $(EXTENSION)
	env -u OPENBLAS_CORETYPE -u OPENBLAS_L2_SIZE $(BIN)/python -m benches.comparison $(CELLS)

# A manylinux wheel for every Python from 3.11 on, and an sdist.
dist: .venv/.dist
	PATH="$(CURDIR)/$(BIN):$$PATH" maturin build --release --sdist --zig --compatibility manylinux2014 --out dist

clean:
	rm -rf .venv target dist python/kentroid/*.so

$(BIN)/pip:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet 'pip>=25.1'

# A stamp for each of the dependency groups in pyproject.toml.
.venv/.demo .venv/.test .venv/.lint .venv/.bench .venv/.dist: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --group $(subst .,,$(@F))
	touch $@

$(EXTENSION): $(CORE) pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@
