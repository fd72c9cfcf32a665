apiVersion: v1
kind: Pod
metadata:
  annotations:
    planeguard.dev/image: example.com/pause:1
    planeguard.dev/probes: '{"kube-apiserver":{"scheme":"HTTPS","host":"2001:db8::1","port":6443,"path":"/readyz"},"kube-controller-manager":{"scheme":"HTTPS","host":"::1","port":10257,"path":"/healthz"},"kube-scheduler":{"scheme":"HTTPS","host":"::1","port":10259,"path":"/healthz"}}'
    planeguard.dev/spec: 911e75157df50018
    target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
  labels:
    planeguard.dev/guard: control-plane
  name: control-plane-guard-m1
  namespace: kube-system
spec:
  automountServiceAccountToken: false
  containers:
  - image: example.com/pause:1
    imagePullPolicy: IfNotPresent
    name: kube-apiserver
    readinessProbe:
      failureThreshold: 2
      httpGet:
        host: 2001:db8::1
        path: /readyz
        port: 6443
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
  - image: example.com/pause:1
    imagePullPolicy: IfNotPresent
    name: kube-controller-manager
    readinessProbe:
      failureThreshold: 2
      httpGet:
        host: ::1
        path: /healthz
        port: 10257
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
  - image: example.com/pause:1
    imagePullPolicy: IfNotPresent
    name: kube-scheduler
    readinessProbe:
      failureThreshold: 2
      httpGet:
        host: ::1
        path: /healthz
        port: 10259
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
