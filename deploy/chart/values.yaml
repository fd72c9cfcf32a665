# The planeguard image, such as example.com/planeguard:v1. Required.
image: ""
# The Secrets to pull it with, as in [{name: registry}]. Each namespace that runs a guard or a pool needs them too.
imagePullSecrets: []
# The operator's requests and limits. A low limit on CPU can make healthy members look silent.
resources: {}
# More tolerations for the operator. planeguard check says which are needed.
tolerations: []
# Let the operator run on workers, for a cluster whose control plane is on no Node, as with k0s.
anyNode: false
# Whether the chart has hooks. By default it has them only where Helm reaches the cluster, and so not in helm template.
# hooks: true

# These limit the operator's rights, as the flags of planeguard manifests do. The namespaces must exist.
guardNamespaces: []
poolNamespaces: []
guestNamespaces: []

planeGuard:
  # The spec of the PlaneGuard, as in {guards: [{name: control-plane, preset: Kubeadm}]}. While this is empty, the
  # chart leaves the PlaneGuard as it is.
  spec: {}

monitoring:
  # These two need the Prometheus Operator.
  podMonitor: false
  prometheusRule: false
  # Labels for both, by which your Prometheus selects them.
  labels: {}
  # A ConfigMap with the dashboard, for Grafana's sidecar.
  dashboard: false

uninstall:
  # Let helm uninstall go ahead although pools serve addresses, which then stop answering.
  withdrawAddresses: false
