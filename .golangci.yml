version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      # Comments are for what a name cannot say, so none is required.
      - comments
      # Unchecked Close, Flush and printing.
      - std-error-handling
    rules:
      # cgo writes 0 == 0 into its checks of pointers.
      - path: kernels/cuda/
        text: dupSubExpr
        linters: [gocritic]

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
