# Needs Rust, Python 3.11 or later, git and make. Everything else is installed under
# .local/tools, or under STACKHOOK_TOOLS. docs/testing.md has the details.

PROFILE ?= dev
PYTHON ?= python3
DIST ?= dist

tools := $(or $(STACKHOOK_TOOLS),.local/tools)
target := $(or $(CARGO_TARGET_DIR),target)
install := $(PYTHON) tests/world/tools/install.py
world = "$(target)/$(if $(filter dev,$(PROFILE)),debug,$(PROFILE))/stackhook-world"

# For `make test-full`: the slow tests, the long suites of single parts, and the tests of the local
# world itself.
slow := slow_tools:: forge_clients:: cloudformation::states:: cloudformation::steps:: ecs::steps:: \
	forges:: harness:: standins:: aws_standin::

.PHONY: fixtures help build dist tools demo dev down lint test test-full simulate chaos bench

help: ## List these commands
	@sed -n 's/^\([a-z-]*\):.*## /\1:/p' Makefile | awk -F: '{ printf "make %-10s %s\n", $$1, $$2 }'

build: ## Build the functions, the CLI and the local world
	cargo build --locked --profile $(PROFILE) --workspace --bins

dist: PROFILE = release
dist: ## Build the release for this machine's architecture, into dist/
	$(PYTHON) infra/dist.py $(PROFILE) "$(DIST)"

tools:
	@$(install) emulator gitea

demo: tools build ## Play request, plan, merge, apply, drift and heal in a world of its own
	@$(world) demo --forge $(or $(FORGE),gitea)

dev: tools build ## Start the local world (FORGE=github or gitlab, PROFILE=release)
	@$(world) up --forge $(or $(FORGE),gitea)

down: ## Stop it
	@for world in "$(target)"/*/stackhook-world; do if [ -x "$$world" ]; then exec "$$world" down; fi; done

lint: ## Check the Rust, the Python, the templates and the workflow
	@$(install) lint conda actionlint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	"$(tools)/lint/bin/cfn-lint"
	"$(tools)/actionlint/bin/actionlint" .github/workflows/*.yml
	"$(tools)/lint/bin/ruff" check --no-cache --quiet tests examples infra
	"$(tools)/lint/bin/mypy" --strict --cache-dir "$(tools)/lint/cache" \
		--python-executable "$(tools)/conda/bin/python" tests/world/tools infra
	"$(tools)/lint/bin/mypy" --strict --cache-dir "$(tools)/lint/cache" \
		--ignore-missing-imports --allow-subclassing-any \
		examples/lambda-build/src examples/lambda-build/packages/greeting examples/pulumi/site

test: tools lint ## Lint, and run the tests
	@$(install) clients kubernetes opentofu
	STACKHOOK_TEST_FORGE=$(FORGE) cargo test --locked --workspace -- $(addprefix --skip ,$(slow))

test-full: tools ## Run the slow tests, and those that need slow outside tools
	@$(install) clients sam sceptre kubernetes opentofu pulumi terraform
	cargo test --locked --workspace --test e2e -- $(slow)
	STACKHOOK_TEST_FORGE=gitea cargo test --locked --workspace --test e2e -- many_people:: --skip slow_tools::
	cargo test --locked --workspace --test e2e -- --ignored install::from_git::

simulate: ## Play seeded storms of faults (SEEDS=how many; SEED=one to replay)
	cargo run --locked --profile simulation -p stackhook-simulation -- \
		$(if $(SEED),--seed $(SEED),--seeds $(or $(SEEDS),100000))

chaos: tools build ## Deploy 50 stacks while functions are killed and one call in five fails
	@$(world) chaos --forge $(or $(FORGE),gitea)

fixtures: ## Add samples of stored shapes that have none
	cargo test --locked -p stackhook-simulation --lib -- --ignored --nocapture add_fixtures

bench: PROFILE = release
bench: tools build ## Measure, on release builds (BENCH=name for one part)
	@$(install) sceptre opentofu
	@$(world) bench $(BENCH)
