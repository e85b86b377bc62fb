PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/python -m pip install

.PHONY: run demo test accuracy lint bench peers constraints

run: .venv/server
	$(BIN)/cacheblame serve $(ARGS)

demo: .venv/server
	$(BIN)/cacheblame demo $(ARGS)

test: .venv/dev
	$(BIN)/pytest -n 2 $(ARGS)

accuracy: .venv/dev
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/dev
	-$(MAKE) peers
	PYTHONPATH=.peers/openllmetry $(BIN)/python -m benchmarks $(ARGS)

peers: .peers/openllmetry .peers/phoenix/bin/phoenix

.peers/openllmetry: | .venv/dev
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target $@ --no-deps wrapt==2.5.2 \
		opentelemetry-instrumentation==0.67b2 opentelemetry-instrumentation-anthropic==0.62.4 \
		opentelemetry-semantic-conventions-ai==0.5.1

.peers/phoenix/bin/phoenix: | .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .peers/phoenix
	$(BIN)/uv pip install --quiet --compile-bytecode --python .peers/phoenix \
		arize-phoenix==20.26.1 opentelemetry-api==1.45.0 opentelemetry-sdk==1.45.0

constraints: .venv/dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras pyproject.toml -o constraints.txt

$(BIN)/python:
	$(PYTHON) -m venv .venv

# Each of these files records that the extra of its name is installed.
.venv/server .venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(INSTALL) --quiet -c constraints.txt -e ".[$(@F)]"
	touch $@
