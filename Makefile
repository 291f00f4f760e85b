MODULES := . examples tools/generate
TOOLS   := $(CURDIR)/.tools

LINT_VERSION    := v2.15.0
LINT            := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint
APIDIFF_VERSION := v0.0.0-20261121134650-e1094eeca1b5
APIDIFF         := $(TOOLS)/apidiff-$(APIDIFF_VERSION)/apidiff

# The servers, peers and providers that integration tests and benchmarks run.
CONDA_PACKAGES := vault=2.0.1 postgresql terraform=1.15.5 opentofu=1.11.5 nginx \
	terraform-provider-random=3.9.0 terraform-provider-tls=4.3.0 terraform-provider-vault=5.9.0
AWS_PROVIDER   := terraform-provider-aws=6.46.0

DURATION := 1m

# The commit whose programs must keep working.
RELEASED := 59bfb2f

each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

.PHONY: help demo test race lint integration servers sim fuzz mutants bench api record versions released generate dist

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' Makefile

demo: ## Show the library and the command at work; needs only Go
	go -C examples run ./walk
	go build -o bin/ ./cmd/tflease
	bin/tflease run -chdir=examples/command -file TOKEN_FILE=ephemeral.tflease_command.token.value \
		-- sh examples/command/job.sh

# provider takes longest, so it starts first.
test: ## Run the tests; needs only Go
	go test $(TESTFLAGS) ./provider ./...
	go -C examples test $(TESTFLAGS) ./...

race: ## Run them with the race detector, also in the processes they start; needs a C compiler
	GORACE=atexit_sleep_ms=0 $(MAKE) test TESTFLAGS=-race

lint: $(LINT) ## Check formatting, types and style, and that macOS and Windows compile
	@unformatted=$$(gofmt -l $$(git ls-files -co --exclude-standard '*.go')) && test -z "$$unformatted" \
		|| { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	$(call each_module,go mod tidy -diff && go build -o /dev/null ./... && go vet -tags integration ./... && $(LINT) run ./...)
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows GOARCH=amd64 go vet ./...

integration: servers ## Test against real Vault, PostgreSQL, Terraform, OpenTofu and providers
	$(call each_module,go test -tags integration -count=1 -p 1 -timeout 20m -run '^TestIntegration' ./...)

servers:
	@tools/conda.sh "$(TOOLS)/conda" $(CONDA_PACKAGES)

sim: ## Simulate for DURATION=1m, or run SEEDS=N seeds, or replay SEED=N
ifdef SEED
	go test ./internal/testing/sim -count=1 -v -run TestReplay -sim.replay=$(SEED)
else
	go test ./internal/testing/sim -count=1 -v -timeout 0 -run TestSimulation $(if $(SEEDS),-sim.seeds=$(SEEDS),-sim.duration=$(DURATION))
endif

fuzz: ## Run each fuzz target, or those that match FUZZ, for DURATION=1m
	tools/fuzz.sh $(DURATION) '$(FUZZ)'

mutants: ## Show that the simulator catches each deliberate fault
	go run ./internal/testing/mutants

bench: servers ## Measure beside the peers; ONLY=REGEXP selects experiments
	@tools/conda.sh "$(TOOLS)/conda-aws" $(AWS_PROVIDER)
	@go -C examples run ./bench -tools "$(TOOLS)" -release $(RELEASED) -only '$(ONLY)'

api: $(APIDIFF) ## Fail on a break that the changelog does not name, or an API that differs from its record
	tools/api.sh $(APIDIFF) $(RELEASED) check

record: $(APIDIFF) ## Record the public API
	tools/api.sh $(APIDIFF) $(RELEASED) record

versions: ## Try the ceilings, the newest dependencies and OpenTofu's fork of hcl
	tools/versions.sh ceilings
	tools/versions.sh fork
	tools/versions.sh newest

released: ## Run the last release's examples and script tests against this code
	tools/released.sh $(RELEASED)

generate: ## Remake the protocol's Go code from its .proto file
	go -C tools/generate run .

dist: ## Build archives for Linux, macOS and Windows, with checksums, in dist/
	tools/dist.sh dist

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

$(APIDIFF):
	GOBIN=$(@D) go install golang.org/x/exp/cmd/apidiff@$(APIDIFF_VERSION)
