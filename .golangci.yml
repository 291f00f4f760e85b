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
            - {pkg: unsafe, desc: plain before fast}
            - {pkg: weak, desc: plain before fast}
        independent:
          files: ["**/addrs/*.go", "**/renewal/*.go", "**/closer/*.go", "**/internal/core/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/closer, desc: only the tracker joins these}
            - {pkg: github.com/tflease/tflease/renewal, desc: only the tracker joins these}
            - {pkg: github.com/tflease/tflease/ephemeral, desc: only the tracker joins these}
        leaves:
          files: ["**/internal/leaf/**", "!$test"]
          list-mode: lax
          allow: [github.com/tflease/tflease/internal/leaf/, github.com/tflease/tflease/internal/core/]
          deny:
            - {pkg: github.com/tflease/tflease/, desc: a leaf imports only other helpers}
        product:
          files: ["**/provider/*.go", "**/cmd/**", "**/internal/cli/**", "**/internal/builtin/**", "**/internal/run/**", "**/internal/lang/**", "**/internal/host/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/ephemeraltest, desc: these are for tests}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: these are for tests}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: these are for tests}
        test-kit:
          files: ["**/ephemeraltest/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/host/, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/run, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: the test kit needs only the core}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: the test kit needs only the core}
        host:
          files: ["**/provider/*.go", "**/internal/host/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: the host is below these}
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: the host is below these}
            - {pkg: github.com/tflease/tflease/internal/run, desc: the host is below these}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the host is below these}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: the host is below these}
        wire:
          files: ["**/internal/host/wire/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/ephemeral, desc: the protocol knows no tracker}
        lang:
          files: ["**/internal/lang/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/run, desc: the language is below these}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the language is below these}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: the language is below these}
        no-process:
          files: ["**/internal/lang/**", "!**/internal/lang/backend/**", "!$test"]
          deny:
            - {pkg: os/exec, desc: of the language only backend starts a process}
            - {pkg: github.com/tflease/tflease/provider, desc: of the language only backend starts a process}
            - {pkg: github.com/tflease/tflease/internal/host/, desc: of the language only backend starts a process}
            - {pkg: github.com/tflease/tflease/internal/lang/backend, desc: of the language only backend starts a process}
        evaluator:
          files: ["**/internal/lang/eval/*.go"]
          deny:
            - {pkg: os/exec, desc: neither the evaluator nor its tests start a process}
            - {pkg: syscall, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/provider, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/host/, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/lang/backend, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/run, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/builtin, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/testing/, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/internal/fakeprovider, desc: neither the evaluator nor its tests start a process}
            - {pkg: github.com/tflease/tflease/renewal, desc: the evaluator holds no lease}
            - {pkg: github.com/tflease/tflease/closer, desc: the evaluator holds no lease}
        run:
          files: ["**/internal/run/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the runner is below this}
        builtin:
          files: ["**/internal/builtin/**", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/provider, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/lang/, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/run, desc: the built-in provider is an ordinary plugin}
            - {pkg: github.com/tflease/tflease/internal/cli, desc: the built-in provider is an ordinary plugin}
        output:
          files: ["**/internal/cli/report/*.go", "**/internal/cli/environ/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/run, desc: cli passes in what these need}
        child:
          files: ["**/internal/cli/child/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/internal/host/guardian, desc: cli passes in the guard}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
