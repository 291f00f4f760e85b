MODULES := . examples $(patsubst %/go.mod,%,$(wildcard tools/*/go.mod))
TOOLS   := $(CURDIR)/.tools

LINT_VERSION := v2.15.0
LINT         := $(TOOLS)/golangci-lint-$(LINT_VERSION)/golangci-lint

# The servers, peers and providers that integration tests run.
CONDA_PACKAGES := vault=2.0.1 postgresql terraform=1.15.5 opentofu=1.11.5 \
	terraform-provider-random=3.9.0 terraform-provider-tls=4.3.0 terraform-provider-vault=5.9.0

each_module = for module in $(MODULES); do (cd $$module && $(1)) || exit; done

.PHONY: help demo test lint integration servers

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "%-12s %s\n", $$1, $$2 }' Makefile

demo: ## Show the library and the command at work; needs only Go
	cd examples && go run ./walk

test: ## Run the tests with the race detector; needs Go and a C compiler
	$(call each_module,GORACE=atexit_sleep_ms=0 go test -race ./...)

lint: $(LINT) ## Check formatting, types and style, and that macOS and Windows compile
	@unformatted=$$(gofmt -l $$(git ls-files -co --exclude-standard '*.go')) && test -z "$$unformatted" \
		|| { echo "Run gofmt -w on: $$unformatted"; exit 1; }
	$(call each_module,go build ./... && go vet -tags integration ./... && $(LINT) run ./...)
	GOOS=darwin GOARCH=arm64 go vet ./...
	GOOS=windows GOARCH=amd64 go vet ./...

$(LINT):
	GOBIN=$(@D) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(LINT_VERSION)

integration: servers ## Test against real Vault, PostgreSQL, Terraform, OpenTofu and providers
	$(call each_module,go test -tags integration -count=1 -p 1 -run '^TestIntegration' ./...)

servers:
	@tools/conda.sh $(TOOLS)/conda $(CONDA_PACKAGES)
