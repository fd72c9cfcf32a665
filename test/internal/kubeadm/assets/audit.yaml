apiVersion: audit.k8s.io/v1
kind: Policy
omitStages: [RequestReceived]
rules:
- level: Metadata
  users: ["system:serviceaccount:kube-system:control-plane-member-agent"]
- level: Request
  users: ["system:serviceaccount:planeguard-system:planeguard"]
  verbs: [create]
  resources: [{resources: [pods/eviction]}]
- level: Request
  users: ["system:serviceaccount:planeguard-system:planeguard"]
  verbs: [delete]
  resources: [{resources: [pods]}]
