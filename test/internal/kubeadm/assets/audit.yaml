apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
# Whoever asks. The body says whether it is a dry run.
- level: Request
  verbs: [create, delete]
  namespaces: [kube-system]
  resources:
  - resources: [pods, pods/eviction]
    resourceNames: [control-plane-guard-m1, control-plane-guard-m2, control-plane-guard-m3]
# A policy cannot match the name of a pod that is being created. The body has its node.
- level: Request
  users: ["system:serviceaccount:planeguard-system:planeguard"]
  verbs: [create, delete]
  namespaces: [kube-system]
  resources: [{resources: [pods]}]
- level: Request
  namespaces: [kube-system]
  users: ["system:serviceaccount:planeguard-system:planeguard", "system:serviceaccount:kube-system:control-plane-member-agent"]
  resources: [{resources: [pods/binding]}]
- level: Metadata
  users: ["system:serviceaccount:kube-system:control-plane-member-agent"]
