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
    depguard:
      rules:
        core:
          list-mode: strict
          files:
            - "**/addrs/*.go"
            - "**/renewal/*.go"
            - "**/closer/*.go"
            - "**/ephemeral/*.go"
            - "**/internal/core/alarm/*.go"
            - "**/internal/core/bound/*.go"
            - "**/internal/core/confine/*.go"
            - "**/internal/core/locate/*.go"
            - "!$test"
          allow:
            - $gostd
            - github.com/benbjohnson/clock
            - github.com/hashicorp/hcl/v2
            - github.com/zclconf/go-cty/
            - golang.org/x/sync/errgroup
            - github.com/tflease/tflease/addrs
            - github.com/tflease/tflease/closer
            - github.com/tflease/tflease/renewal
            - github.com/tflease/tflease/internal/core/alarm
            - github.com/tflease/tflease/internal/core/bound
            - github.com/tflease/tflease/internal/core/confine
            - github.com/tflease/tflease/internal/core/locate
          deny:
            - {pkg: os/exec, desc: the core starts no process}
        independent:
          files: ["**/addrs/*.go", "**/renewal/*.go", "**/closer/*.go", "!$test"]
          deny:
            - {pkg: github.com/tflease/tflease/addrs, desc: each of the three stands alone}
            - {pkg: github.com/tflease/tflease/closer, desc: each of the three stands alone}
            - {pkg: github.com/tflease/tflease/renewal, desc: each of the three stands alone}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
