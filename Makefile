PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-unit test-browser test-packaging test-cluster cluster-images test-alerts lint bench lock

demo: $(INSTALLED)
	$(BIN)/ballast demo

# Most of the time goes to waiting on control planes, so four test processes pay even on two cores.
test: $(INSTALLED)
	$(BIN)/pytest -q -n 4 --dist loadfile --no-loadscope-reorder

test-unit: $(INSTALLED)
	$(BIN)/pytest -q -n 2 -m 'not slow and not browser and not packaging'

test-browser: $(INSTALLED)
	$(BIN)/pytest -q -m browser tests/browser

test-packaging: $(INSTALLED)
	$(BIN)/pytest -q -m packaging tests/shipping

# These two need root, on Debian. The second does only the first's downloads and builds.
test-cluster: cluster-images
	$(BIN)/pytest -q --timeout 900 tests/real_nodes

cluster-images: $(INSTALLED)
	$(BIN)/python -m tests.real_nodes.harness

test-alerts:
	promtool test rules tests/operating/alerts_test.yaml

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	$(BIN)/python -m tests.bench $(ARGS)

$(INSTALLED): .lock/dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Ballast needs Python 3.11 or later: run make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	@echo "Installing the locked dependencies into .venv (a minute or two, once)"
	$(BIN)/pip install -q --no-deps --require-hashes -r .lock/dev.txt
	$(BIN)/pip install -q --no-deps --no-build-isolation -e .
	touch $@

# Needs uv. dev.txt is for this Makefile, image.txt for the Dockerfile.
# rfc3987-syntax is optional for Jupyter, and adds seconds to the start of each server.
COMPILE := uv pip compile -q --universal --python-version 3.11 --generate-hashes --no-header --no-annotate
lock:
	$(COMPILE) pyproject.toml --all-extras --group dev --no-emit-package rfc3987-syntax -o .lock/dev.txt
	$(COMPILE) pyproject.toml --constraint .lock/dev.txt -o .lock/image.txt
