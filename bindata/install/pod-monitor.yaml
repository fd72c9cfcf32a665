# The operator's certificate is self-signed, so it is sent a token that can read metrics and do nothing else.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: planeguard-metrics
  namespace: planeguard-system
  labels: {app.kubernetes.io/name: planeguard}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
metadata:
  name: planeguard-metrics
  namespace: planeguard-system
  labels: {app.kubernetes.io/name: planeguard}
  annotations: {kubernetes.io/service-account.name: planeguard-metrics}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: planeguard-metrics
  labels: {app.kubernetes.io/name: planeguard}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: planeguard-metrics}
subjects:
- {kind: ServiceAccount, namespace: planeguard-system, name: planeguard-metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: planeguard
  namespace: planeguard-system
  labels: {app.kubernetes.io/name: planeguard}
spec:
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels:
      app.kubernetes.io/name: planeguard
      app.kubernetes.io/component: operator
  podMetricsEndpoints:
  - port: https
    scheme: https
    interval: 15s
    authorization:
      credentials: {name: planeguard-metrics, key: token}
    tlsConfig: {insecureSkipVerify: true}
