apiVersion: v1
kind: Namespace
metadata:
  name: planeguard-system
  labels:
    app.kubernetes.io/name: planeguard
    # The agents of virtual IP pools need this. The operator itself meets the restricted level.
    pod-security.kubernetes.io/enforce: privileged
    # OpenShift audits and warns at the restricted level by default, and would set all three labels itself.
    pod-security.kubernetes.io/audit: privileged
    pod-security.kubernetes.io/warn: privileged
    security.openshift.io/scc.podSecurityLabelSync: "false"
  annotations:
    # OpenShift would otherwise add the cluster's default node selector, which usually leaves out the control plane.
    openshift.io/node-selector: ""
