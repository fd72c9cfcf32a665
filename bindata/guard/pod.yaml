# The controller adds the name, node and labels, and copies the container once per operand.
apiVersion: v1
kind: Pod
metadata:
  annotations:
    target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
spec:
  automountServiceAccountToken: false
  enableServiceLinks: false
  priorityClassName: system-cluster-critical
  terminationGracePeriodSeconds: 3
  # Taint eviction ignores budgets, so no taint may remove a guard.
  tolerations:
  - operator: Exists
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  containers:
  - name: guard
    imagePullPolicy: IfNotPresent
    terminationMessagePolicy: FallbackToLogsOnError
    resources:
      requests:
        cpu: 10m
        memory: 5Mi
      # A ResourceQuota on limits admits no pod without them.
      limits:
        cpu: 250m
        memory: 64Mi
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities:
        drop: [ALL]
