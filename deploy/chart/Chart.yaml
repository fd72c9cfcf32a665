apiVersion: v2
name: planeguard
description: Keeps a self-hosted Kubernetes control plane up through maintenance and failure
type: application
# make release sets both versions.
version: 0.0.0
appVersion: devel
kubeVersion: ">=1.30.0-0"
home: https://github.com/planeguard/planeguard
