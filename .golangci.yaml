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
  - lll
  - misspell
  - nolintlint
  - revive
  - unconvert
  - unparam
  - usestdlibvars
  settings:
    depguard:
      rules:
        # The layers, from the bottom up. docs/architecture.md has a picture.
        kube:
          files: ["**/internal/kube/**"]
          deny:
          - {pkg: github.com/planeguard/planeguard/, desc: internal/kube imports nothing else of ours}
        controller:
          list-mode: lax
          files: ["**/internal/controller/**"]
          allow: [github.com/planeguard/planeguard/internal/controller, github.com/planeguard/planeguard/internal/kube]
          deny:
          - {pkg: github.com/planeguard/planeguard/, desc: internal/controller lies below the public packages}
        public-packages:
          list-mode: lax
          files: ["**/pkg/**", "!**/failover/example_test.go"]
          allow:
          - github.com/planeguard/planeguard/internal/controller
          - github.com/planeguard/planeguard/internal/guard
          - github.com/planeguard/planeguard/internal/kube
          - github.com/planeguard/planeguard/internal/member/protocol
          - github.com/planeguard/planeguard/internal/metrics
          - github.com/planeguard/planeguard/internal/vip/loadbalancer
          - github.com/planeguard/planeguard/internal/vip/protocol
          deny:
          - {pkg: github.com/openshift/library-go/pkg/controller/controllercmd, desc: the caller owns the process}
          - {pkg: github.com/planeguard/planeguard/internal/, desc: the programs import the public packages and not the reverse}
        agents:
          files: ["**/internal/member/**", "**/internal/vip/**"]
          deny:
          - {pkg: github.com/planeguard/planeguard/pkg/operator, desc: the agent and the controller share only the protocol}
          - {pkg: github.com/planeguard/planeguard/internal/operator, desc: the agent works without the operator}
        commands:
          files: ["**/internal/member/**", "**/internal/operator/**", "**/internal/vip/**"]
          deny:
          - {pkg: github.com/planeguard/planeguard/internal/cli, desc: the commands lie above everything else}
        cloud-app:
          files: [$all, "!**/cmd/planeguard-cloud-controller-manager/**"]
          deny:
          - {pkg: k8s.io/cloud-provider/app, desc: it belongs in its own binary}
        controllers:
          list-mode: lax
          files: ["**/pkg/operator/guard/*.go", "**/pkg/operator/vip/*.go", "**/pkg/operator/nodelifecycle/*.go", "!**/example_test.go"]
          allow: [github.com/planeguard/planeguard/pkg/operator/vip/internal]
          deny:
          - {pkg: github.com/planeguard/planeguard/pkg/cloudprovider, desc: a controller knows no provider}
          - {pkg: github.com/planeguard/planeguard/pkg/operator/guard, desc: the controllers do not import each other}
          - {pkg: github.com/planeguard/planeguard/pkg/operator/nodelifecycle, desc: the controllers do not import each other}
          - {pkg: github.com/planeguard/planeguard/pkg/operator/vip, desc: the controllers do not import each other}
        guests:
          files: ["**/pkg/operator/guestcluster/*.go", "!**/example_test.go"]
          deny:
          - {pkg: github.com/planeguard/planeguard/pkg/cloudprovider, desc: a controller knows no provider}
        no-crds:
          files: ["**/pkg/operator/guard/**", "**/pkg/operator/conditional/**", "**/pkg/operator/nodelifecycle/**", "**/pkg/cloudprovider/**"]
          deny:
          - {pkg: github.com/planeguard/planeguard/pkg/apis, desc: a consumer needs none of our CRDs}
          - {pkg: github.com/planeguard/planeguard/pkg/generated, desc: a consumer needs none of our CRDs}
        portable-command:
          files: ["**/internal/cli/*.go", "!**/*_linux.go"]
          deny:
          - {pkg: github.com/planeguard/planeguard/internal/member/agent, desc: it builds only for Linux}
          - {pkg: github.com/planeguard/planeguard/internal/vip/agent, desc: it builds only for Linux}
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
      - pattern: ^(api)?errors\.IsNotFound$
        msg: it believes a proxy's 404; use kube.IsNotFound
    gocritic:
      disabled-checks: [appendAssign]
    gosec:
      # Member counts are far too small to overflow.
      excludes: [G115]
    lll:
      line-length: 120
      tab-width: 4
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    rules:
    - {path-except: (^|/)pkg/, linters: [forbidigo], text: a library}
    - {path: '(^|/)(test|hack)/|_test\.go$', linters: [forbidigo, lll]}
    # A marker cannot be broken.
    - {source: '// \+kubebuilder', linters: [lll]}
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
