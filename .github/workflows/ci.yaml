name: CI
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true
jobs:
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 90
    container:
      # .ci/run needs Debian and root. The test cluster makes namespaces, and overlays that cannot stand on an overlay.
      image: golang:1.26-bookworm
      options: --privileged --cgroupns=host
      volumes: [/var/tmp]
    steps:
    - uses: actions/checkout@v4
      with:
        persist-credentials: false
    - uses: mamba-org/setup-micromamba@v2
    - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
    - run: .ci/run
