# What release 8bafad9 stores for a guard while the second of three members is locked for a reboot. That member has no
# guard pod. Fields that the API server fills in are left out, and the test fills in names, addresses and UIDs.
# The digest of the spec and the hostname are those of another node, so the guards count as outdated.
{{- define "record" -}}
'[{"node":"{{.Locked}}","owner":"alice","reason":"firmware","reboot":true,"phase":"Granted","renewedAt":"2026-12-30T09:27:46Z","grantedAt":"2026-12-30T09:27:46Z","bootID":"{{.BootID}}"}]'
{{- end}}

{{define "owners"}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: server-guard
  annotations:
    planeguard.dev/locks: {{template "record" .}}
  labels: {app.kubernetes.io/managed-by: planeguard, planeguard.dev/guard: server}
automountServiceAccountToken: false
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: server-guard-pdb
  annotations:
    planeguard.dev/locks: {{template "record" .}}
  labels: {app.kubernetes.io/managed-by: planeguard, planeguard.dev/guard: server}
spec:
  minAvailable: 2
  selector:
    matchLabels: {planeguard.dev/budget: server}
  unhealthyPodEvictionPolicy: IfHealthyBudget
{{end}}

{{define "pod"}}
apiVersion: v1
kind: Pod
metadata:
  name: server-guard-{{.Node}}
  annotations:
    planeguard.dev/admitted-images: e455afd34a0c2c93
    planeguard.dev/image: example.com/guard:1
    planeguard.dev/probes: '{"server":{"scheme":"HTTPS","host":"{{.IP}}","port":28443,"path":"/healthz"}}'
    planeguard.dev/spec: 3028400843866fff
    target.workload.openshift.io/management: '{"effect": "PreferredDuringScheduling"}'
  labels: {app.kubernetes.io/managed-by: planeguard, planeguard.dev/budget: server, planeguard.dev/guard: server}
  ownerReferences:
  - {apiVersion: policy/v1, kind: PodDisruptionBudget, name: server-guard-pdb, uid: "{{.BudgetUID}}", controller: true}
  - {apiVersion: v1, kind: ServiceAccount, name: server-guard, uid: "{{.AccountUID}}"}
spec:
  automountServiceAccountToken: false
  containers:
  - name: server
    image: example.com/guard:1
    imagePullPolicy: IfNotPresent
    readinessProbe:
      httpGet: {scheme: HTTPS, host: "{{.IP}}", port: 28443, path: /healthz}
      failureThreshold: 2
      periodSeconds: 1
      timeoutSeconds: 3
    resources:
      requests: {cpu: 10m, memory: 5Mi}
    securityContext:
      allowPrivilegeEscalation: false
      capabilities: {drop: [ALL]}
      readOnlyRootFilesystem: true
    terminationMessagePolicy: FallbackToLogsOnError
  enableServiceLinks: false
  hostname: guard-4ac68374dd15d4ef
  nodeName: {{.Node}}
  priorityClassName: system-cluster-critical
  securityContext:
    runAsNonRoot: true
    runAsUser: 65532
    seccompProfile: {type: RuntimeDefault}
  serviceAccountName: server-guard
  terminationGracePeriodSeconds: 3
  tolerations:
  - operator: Exists
{{end}}
