apiVersion: v1
kind: Pod
metadata:
  annotations:
    planeguard.dev/image: example.com/pause:1
    planeguard.dev/probes: '{"server":{"scheme":"HTTPS","host":"2001:db8::1","port":8443,"path":"/healthz"}}'
    planeguard.dev/spec: 261e52a098b7b53a
    target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
  labels:
    planeguard.dev/guard: server
  name: server-guard-m1
  namespace: ns
spec:
  automountServiceAccountToken: false
  containers:
  - image: example.com/pause:1
    imagePullPolicy: IfNotPresent
    name: server
    readinessProbe:
      failureThreshold: 2
      httpGet:
        host: 2001:db8::1
        path: /healthz
        port: 8443
        scheme: HTTPS
      periodSeconds: 1
      successThreshold: 1
      timeoutSeconds: 3
    resources:
      limits:
        cpu: 250m
        memory: 64Mi
      requests:
        cpu: 10m
        memory: 5Mi
    securityContext:
      allowPrivilegeEscalation: false
      capabilities:
        drop:
        - ALL
      readOnlyRootFilesystem: true
    terminationMessagePolicy: FallbackToLogsOnError
  enableServiceLinks: false
  hostname: guard-407401849b095bd6
  nodeName: m1
  priorityClassName: system-cluster-critical
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: server-guard
  terminationGracePeriodSeconds: 3
  tolerations:
  - operator: Exists
status: {}
