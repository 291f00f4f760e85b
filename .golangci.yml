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
          files: ["**/addrs/*.go", "**/renewal/*.go", "**/closer/*.go", "**/ephemeral/*.go", "!$test"]
          allow:
            - $gostd
            - github.com/benbjohnson/clock
            - github.com/hashicorp/hcl/v2
            - github.com/zclconf/go-cty
            - golang.org/x/sync/errgroup
          deny:
            - {pkg: os/exec, desc: the core starts no process}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
