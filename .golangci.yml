version: "2"
linters:
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - noctx
    - unconvert
    - unparam
  settings:
    misspell:
      ignore-rules: [cancelled]
    depguard:
      rules:
        libraries:
          files: ["**/scheduler/**", "**/slurm/**", "**/headnodes/**", "!$test"]
          deny:
            - pkg: github.com/berth-hpc/berth/internal
              desc: imports point from cmd to internal to the libraries
        backends:
          files: ["**/cmd/**", "**/internal/**", "**/headnodes/**", "**/scheduler/**", "!**/internal/backend/**", "!$test"]
          list-mode: lax
          allow: [github.com/berth-hpc/berth/slurm/hostlist]
          deny:
            - pkg: github.com/berth-hpc/berth/slurm
              desc: only internal/backend names a scheduler
        nvml:
          files: ["$all", "!**/internal/gpu/**"]
          deny:
            - pkg: github.com/NVIDIA/go-nvml
              desc: only internal/gpu may need cgo
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
