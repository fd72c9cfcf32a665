version: "2"

linters:
  default: standard
  enable:
  - bodyclose
  - copyloopvar
  - depguard
  - durationcheck
  - errorlint
  - exhaustive
  - forbidigo
  - gocritic
  - gosec
  - misspell
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        public-packages:
          files: ["**/pkg/**"]
          deny:
          - {pkg: github.com/openshift/library-go/pkg/controller/controllercmd, desc: the caller owns the process}
          - {pkg: github.com/planeguard/planeguard/internal/cli, desc: wiring imports the packages and not the reverse}
          - {pkg: github.com/planeguard/planeguard/internal/guardset, desc: wiring imports the packages and not the reverse}
          - {pkg: github.com/planeguard/planeguard/internal/manifests, desc: wiring imports the packages and not the reverse}
          - {pkg: github.com/planeguard/planeguard/internal/operator, desc: wiring imports the packages and not the reverse}
          - {pkg: k8s.io/cloud-provider/app, desc: providers belong in their own binary}
        guard:
          files: ["**/pkg/operator/guard/**", "**/pkg/operator/conditional/**"]
          deny:
          - {pkg: github.com/planeguard/planeguard/pkg/apis, desc: a consumer needs none of our CRDs}
          - {pkg: github.com/planeguard/planeguard/pkg/generated, desc: a consumer needs none of our CRDs}
        pause:
          files: ["**/cmd/pause/**"]
          allow: [$gostd]
    errcheck:
      exclude-functions: [(io.Closer).Close, (*os.File).Close, (net.Listener).Close, fmt.Fprintf, fmt.Fprintln]
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
      - pattern: ^(os\.(Getenv|LookupEnv|Exit)|klog\.(Exit|Fatal).*)$
        msg: a library neither reads the environment nor ends the process
    gocritic:
      disabled-checks: [appendAssign]
    gosec:
      # Member counts are far too small to overflow.
      excludes: [G115]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
    - {path-except: ^pkg/, linters: [forbidigo]}
    # Tests and build tools run programs and open files by name, and want repeatable randomness.
    - {path: '(^test/|^hack/|_test\.go$)', linters: [gosec], text: 'G(204|304|404|70[0-9])'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/planeguard]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
