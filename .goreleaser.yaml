# make release runs this. It makes the archives, and the checksums of those and of the files in _output/release.
version: 2
project_name: planeguard
dist: _output/goreleaser
snapshot:
  version_template: "{{ .Env.VERSION }}"
builds:
- &build
  id: planeguard
  main: ./cmd/planeguard
  binary: planeguard
  goos: [linux]
  goarch: [amd64, arm64]
  ldflags: -s -w -X github.com/planeguard/planeguard/internal/operator/version.stamped={{ .Version }}
  mod_timestamp: "{{ .CommitTimestamp }}"
- <<: *build
  id: cloud-controller-manager
  main: ./cmd/planeguard-cloud-controller-manager
  binary: planeguard-cloud-controller-manager
archives:
- name_template: "planeguard-{{ .Version }}-{{ .Os }}-{{ .Arch }}"
  files: [LICENSE, README.md]
checksum:
  name_template: checksums.txt
  extra_files:
  - glob: _output/release/*
release:
  disable: true
