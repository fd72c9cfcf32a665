{{- /* The hooks' account exists only while they run, since the operator must not have its rights. */}}
{{- define "planeguard.hookAnnotations" }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade,pre-delete{{ if (.Values.planeGuard).spec }},post-install,post-upgrade,post-rollback{{ end }}
    helm.sh/hook-weight: "-1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}
{{- if include "planeguard.runsHooks" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: planeguard-helm
  namespace: {{ .Release.Namespace }}
  {{- include "planeguard.hookAnnotations" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: planeguard-helm
  {{- include "planeguard.hookAnnotations" . }}
rules:
- {apiGroups: [""], resources: [namespaces], resourceNames: [{{ .Release.Namespace }}], verbs: [patch]}
- {apiGroups: [planeguard.dev], resources: [planeguards], verbs: [list, create, patch]}
- {apiGroups: [planeguard.dev], resources: [guestclusters], verbs: [list, patch]}
- {apiGroups: [planeguard.dev], resources: [virtualippools], verbs: [list, delete]}
- {apiGroups: [planeguard.dev], resources: [planeguards/status, guestclusters/status, virtualippools/status], verbs: [patch]}
- {apiGroups: [""], resources: [configmaps, pods, serviceaccounts], verbs: [list, delete]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: [list, delete]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [list]}
- apiGroups: [admissionregistration.k8s.io]
  resources: [validatingadmissionpolicies, validatingadmissionpolicybindings]
  resourceNames: [planeguard-guest-clusters, planeguard-kubelet-nodes, planeguard-kubelet-pods, planeguard-maintenance]
  verbs: [delete]
- {apiGroups: [apps], resources: [daemonsets, deployments], verbs: [list, delete]}
- {apiGroups: [config.openshift.io], resources: [clusteroperators], verbs: [list, delete]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, delete]}
- {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterrolebindings, roles, rolebindings], verbs: [list, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: planeguard-helm
  {{- include "planeguard.hookAnnotations" . }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: planeguard-helm}
subjects:
- {kind: ServiceAccount, namespace: {{ .Release.Namespace }}, name: planeguard-helm}
{{- end }}
