version: "2"

run:
  build-tags: [integration]
  allow-parallel-runners: true

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
  settings:
    errcheck:
      # A failed write to a terminal or a buffer leaves nothing to do.
      exclude-functions: [fmt.Fprint, fmt.Fprintf, fmt.Fprintln]
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
    # docs/architecture.md draws these layers.
    depguard:
      rules:
        core:
          files: ["**/addrs/*.go", "**/renewal/*.go", "**/closer/*.go", "**/ephemeral/*.go", "**/internal/core/**", "!$test"]
          list-mode: strict
          allow:
            - $gostd
            - github.com/benbjohnson/clock
            - github.com/hashicorp/hcl/v2
            - github.com/zclconf/go-cty/
            - golang.org/x/sync/errgroup
            - github.com/tflease/tflease/addrs
            - github.com/tflease/tflease/closer
            - github.com/tflease/tflease/ephemeral$
            - github.com/tflease/tflease/renewal
            - github.com/tflease/tflease/internal/core/
          deny:
            - {pkg: os/exec, desc: the core starts no process}
        independent:
          files: ["**/addrs/*.go", "**/renewal/*.go", "**/closer/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/addrs, desc: only the tracker joins these}
            - {pkg: github.com/tflease/tflease/closer, desc: only the tracker joins these}
            - {pkg: github.com/tflease/tflease/renewal, desc: only the tracker joins these}
            - {pkg: github.com/tflease/tflease/ephemeral, desc: only the tracker joins these}
        core-helpers:
          files: ["**/internal/core/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/closer, desc: the helpers are below these}
            - {pkg: github.com/tflease/tflease/renewal, desc: the helpers are below these}
            - {pkg: github.com/tflease/tflease/ephemeral, desc: the helpers are below these}
        leaves:
          files: ["**/internal/leaf/**", "!$test"]
          list-mode: lax
          allow: [github.com/tflease/tflease/internal/leaf/]
          deny:
            - {pkg: github.com/tflease/tflease/, desc: a leaf imports only leaves}
        test-kit:
          files: ["**/ephemeraltest/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/host/, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: the test kit needs only the core}
        host:
          files: ["**/internal/host/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: host is below these}
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: host is below these}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: host is below these}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: host is below these}
            - {pkg: github.com/tflease/tflease/ephemeraltest, desc: host is below these}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: host is below these}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: host is below these}
        wire:
          files: ["**/internal/host/wire/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/ephemeral, desc: the protocol knows no tracker}
        provider:
          files: ["**/provider/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: provider is below these}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: provider is below these}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: provider is below these}
            - {pkg: github.com/tflease/tflease/ephemeraltest, desc: provider is below these}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: provider is below these}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: provider is below these}
        lang:
          files: ["**/internal/lang/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/cli, desc: lang is below these}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: lang is below these}
            - {pkg: github.com/tflease/tflease/ephemeraltest, desc: lang is below these}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: lang is below these}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: lang is below these}
        funcs:
          files: ["**/internal/lang/funcs/*.go", "**/internal/lang/syntax/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: expressions need no plugin}
            - {pkg: github.com/tflease/tflease/internal/host/, desc: expressions need no plugin}
        builtin:
          files: ["**/internal/builtin/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/ephemeraltest, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: the built-in provider is an ordinary plugin}
        command:
          files: ["**/internal/cli/**", "**/cmd/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/ephemeraltest, desc: these are for tests}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: these are for tests}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: these are for tests}
        output:
          files: ["**/internal/cli/report/*.go", "**/internal/cli/environ/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/lang/engine, desc: cli passes in what these need}
        child:
          files: ["**/internal/cli/child/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/host/guardian, desc: cli passes in the guard}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
