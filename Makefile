# Every target does its own set-up: all it needs is Python 3.11+ and make.
PYTHON ?= python3
UV := $(shell command -v uv || echo .tools/bin/uv)
BIN := .venv/bin
# Many images set it, and the tests start hundreds of processes that would each compile the project.
unexport PYTHONDONTWRITEBYTECODE
BENCHMARKS := bench-overhead bench-scale bench-sandbox bench-core bench-strategies bench-history bench-replay

.PHONY: $(BENCHMARKS)
.PHONY: demo test beside lint unit simulation integration standalone acceptance containers soak bench
.PHONY: slow slow-beside conformance autoscalers docs site serve setup browser clean

demo: setup
	$(BIN)/roadstead demo

test: setup
	$(BIN)/python -m tests.integration --meanwhile=beside

beside: standalone lint unit simulation

lint: setup site
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

unit: setup
	$(BIN)/pytest -q --numprocesses=2 --dist=loadfile tests/unit

simulation: setup
	$(BIN)/pytest -q -m "not slow" tests/simulation

integration: setup
	$(BIN)/python -m tests.integration

slow: setup
	$(BIN)/python -m tests.integration --slow --meanwhile=slow-beside

slow-beside: setup browser
	$(BIN)/pytest -q -m slow tests/integration/standalone tests/simulation

standalone: setup browser
	$(BIN)/pytest -q -m "not slow" tests/integration/standalone

acceptance: setup
	UV=$(abspath $(UV)) $(BIN)/pytest -q tests/acceptance

containers: setup
	$(BIN)/pytest -q tests/containers

conformance: setup
	$(BIN)/python -m tests.conformance.build
	$(BIN)/pytest -v --durations=0 tests/conformance

# It reads the programs' paths from CLUSTER_AUTOSCALER and KARPENTER.
autoscalers: setup
	$(BIN)/pytest -v tests/autoscalers

soak: setup
	$(BIN)/python -m tests.simulation

# A missed target fails its benchmark, and the others still run.
bench:
	@$(MAKE) --no-print-directory --keep-going $(BENCHMARKS)

bench-overhead: setup
	$(BIN)/python -m tests.benchmarks.overhead $(if $(KUEUE),--kueue $(KUEUE) --kueue-crds $(KUEUE_CRDS))

bench-scale: setup
	$(BIN)/python -m tests.benchmarks.large_fleet
	$(BIN)/python -m tests.benchmarks.overhead.scale

bench-sandbox: setup browser
	$(BIN)/pytest -q -s tests/benchmarks

bench-core: setup
	$(BIN)/python -m tests.benchmarks.queue_core

bench-history: setup
	$(BIN)/python -m tests.benchmarks.history

TRACES ?= ../shared/upstream/traces
bench-replay: setup
	$(BIN)/python -m tests.benchmarks.replay --robustness $(sort $(wildcard $(TRACES)/*.csv*))

bench-strategies: setup
	for seed in 700000 700005 700010; do \
		$(BIN)/roadstead simulate -f examples/simulation.yaml --seeds 5 --first-seed $$seed || exit; done
	$(BIN)/roadstead simulate -f examples/simulation-shift.yaml --seeds 3 --first-seed 700000
	for trace in $(or $(sort $(wildcard $(TRACES)/*.csv*)),$(TRACES)/cluster03.csv.gz); do \
		$(BIN)/roadstead simulate -f examples/simulation.yaml --jobs $$trace --seeds 1 --first-seed 700000 || exit; done

docs: setup
	$(BIN)/python -m tests.support.references
	$(BIN)/python deploy/helm/generate.py

# Fails on a broken link or anchor, and on a page that the navigation lacks.
site: setup
	$(BIN)/mkdocs build

serve: setup
	$(BIN)/mkdocs serve

setup: $(UV)
	@$(UV) sync --locked --quiet --compile-bytecode

browser: setup
	@$(BIN)/python -m tests.support.browser

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

clean:
	rm -rf site .venv .tools .mypy_cache .ruff_cache .pytest_cache .hypothesis .import_linter_cache
