PYTHON ?= python3
BIN := .venv/bin
INSTALL ?= $(BIN)/python -m pip install

.PHONY: run demo test accuracy frameworks versions lint bench peers constraints

run: .venv/server
	$(BIN)/cacheblame serve $(ARGS)

demo: .venv/server
	$(BIN)/cacheblame demo $(ARGS)

test: .venv/dev
	$(BIN)/pytest -n 2 $(ARGS)

accuracy: .venv/dev
	$(BIN)/python -m benchmarks.accuracy $(ARGS)

# An agent in the current release of each framework. Delete .frameworks to move on to newer releases.
FRAMEWORKS := litellm langchain openai-agents pydantic-ai strands crewai adk
PACKAGES_litellm := 'litellm[proxy]' anthropic
PACKAGES_langchain := langchain langchain-anthropic langchain-aws langchain-openai
PACKAGES_openai-agents := openai-agents
PACKAGES_pydantic-ai := 'pydantic-ai-slim[anthropic,openai,bedrock]'
PACKAGES_strands := 'strands-agents[anthropic,openai]'
PACKAGES_crewai := 'crewai[anthropic]'
PACKAGES_adk := google-adk

frameworks: .venv/dev $(FRAMEWORKS:%=.frameworks/%/alone.txt) .frameworks/node/node_modules
	FRAMEWORKS=.frameworks $(BIN)/pytest -n 2 tests/frameworks $(ARGS)

# cacheblame must install beside the framework without changing the version of anything.
.frameworks/%/alone.txt: pyproject.toml | .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(@D)
	$(BIN)/uv pip install --quiet --python $(@D) $(PACKAGES_$*)
	$(BIN)/uv pip freeze --quiet --python $(@D) > $@.part
	$(BIN)/uv pip install --quiet --python $(@D) -c $@.part -e .
	mv $@.part $@

.frameworks/node/node_modules:
	npm install --prefix $(@D) --no-audit --no-fund ai @ai-sdk/anthropic @ai-sdk/openai @anthropic-ai/sdk openai zod

# The lowest versions that the base install allows, beside earlier major versions of the SDKs.
versions: .venv/dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .frameworks/lowest
	$(BIN)/uv pip install --quiet --python .frameworks/lowest --resolution lowest-direct -e .
	$(BIN)/uv pip install --quiet --python .frameworks/lowest pytest hypothesis boto3 google-auth requests trustme \
		'anthropic==0.125.*' 'openai==1.109.*'
	.frameworks/lowest/bin/pytest -q tests/parsing tests/run
	.frameworks/lowest/bin/pytest -q tests/hooks/test_sdks.py -k "not genai"
	$(BIN)/uv pip install --quiet --python .frameworks/lowest 'anthropic==1.17.*' 'openai==2.54.*'
	.frameworks/lowest/bin/pytest -q tests/hooks/test_sdks.py -k "not genai and not boto3"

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
