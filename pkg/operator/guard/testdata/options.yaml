apiVersion: v1
kind: Pod
metadata:
  annotations:
    planeguard.dev/image: example.com/pause:1
    planeguard.dev/probes: '{"server":{"scheme":"HTTP","host":"::1","port":80,"path":"/readyz"}}'
    planeguard.dev/spec: 1b52015a89386254
    target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
  labels:
    planeguard.dev/guard: server
    team: a
  name: server-guard-m1
  namespace: ns
  ownerReferences:
  - apiVersion: v1
    controller: true
    kind: Node
    name: m1
    uid: node-uid
spec:
  automountServiceAccountToken: false
  containers:
  - command:
    - /pause
    image: example.com/pause:1
    imagePullPolicy: IfNotPresent
    name: server
    readinessProbe:
      failureThreshold: 3
      httpGet:
        host: ::1
        path: /readyz
        port: 80
        scheme: HTTP
      periodSeconds: 5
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
  hostUsers: false
  hostname: guard-407401849b095bd6
  imagePullSecrets:
  - name: pull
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
