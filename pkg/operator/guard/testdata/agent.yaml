apiVersion: v1
kind: Pod
metadata:
  annotations:
    planeguard.dev/image: example.com/planeguard:1
    planeguard.dev/probes: '{"member":{"scheme":"HTTPS","host":"127.0.0.1","port":19936,"path":"/healthz"}}'
    planeguard.dev/spec: 27a04fc82d8ebb36
    target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
  labels:
    planeguard.dev/guard: control-plane
  name: control-plane-guard-m1
  namespace: kube-system
spec:
  automountServiceAccountToken: false
  containers:
  - image: example.com/planeguard:1
    imagePullPolicy: IfNotPresent
    name: member
    readinessProbe:
      failureThreshold: 2
      httpGet:
        host: 127.0.0.1
        path: /healthz
        port: 19936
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
  hostNetwork: true
  nodeName: m1
  priorityClassName: system-cluster-critical
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile:
      type: RuntimeDefault
  serviceAccountName: control-plane-guard
  terminationGracePeriodSeconds: 3
  tolerations:
  - operator: Exists
status: {}
