{{- if ne .Release.Namespace "planeguard-system" }}
  {{- fail "planeguard must be installed in its own namespace: give -n planeguard-system --create-namespace" }}
{{- end }}

{{- /*
These are the bindings that a limit narrows to some namespaces. An empty list removes one. operatorRBAC, in
internal/cli/manifests/rbac.go, gives the reasons, and a test holds the two to the same result.
*/}}
{{- $narrowed := dict }}
{{- $isLimited := or .Values.guardNamespaces .Values.poolNamespaces }}
{{- if .Values.guardNamespaces }}
  {{- $_ := set $narrowed "planeguard-guards" .Values.guardNamespaces }}
{{- end }}
{{- if $isLimited }}
  {{- $_ := set $narrowed "planeguard-pools" (append (.Values.poolNamespaces | default list) .Release.Namespace) }}
  {{- $_ = set $narrowed "planeguard-services" list }}
{{- end }}
{{- if or $isLimited .Values.guestNamespaces }}
  {{- $_ := set $narrowed "planeguard-guests" .Values.guestNamespaces }}
  {{- $_ = set $narrowed "planeguard-infrastructure" .Values.guestNamespaces }}
{{- end }}
{{- $mayManageWebhooks := or (not .Values.guardNamespaces) (has "kube-system" .Values.guardNamespaces) }}

{{- range $object := (include "planeguard.file" (dict "root" . "name" "planeguard.yaml") | fromJson).items }}
  {{- $name := .metadata.name }}
  {{- $results := list $object }}
  {{- if and (eq .kind "Namespace") (include "planeguard.runsHooks" $) }}
    {{- /* Helm makes it, and a hook labels it. */}}
    {{- $results = list }}
  {{- else if has .kind (list "CustomResourceDefinition" "Namespace") }}
    {{- $_ := set .metadata.annotations "helm.sh/resource-policy" "keep" }}
  {{- else if eq .kind "Deployment" }}
    {{- $results = list (include "planeguard.deployment" $ | fromJson) }}
  {{- else if and (eq .kind "ClusterRole") (eq $name "planeguard") (not $mayManageWebhooks) }}
    {{- /* The rules for the member agents come last, and begin with the one for webhooks. */}}
    {{- $rules := list }}
    {{- range .rules }}
      {{- if has "validatingwebhookconfigurations" .resources }}
        {{- break }}
      {{- end }}
      {{- $rules = append $rules . }}
    {{- end }}
    {{- $_ := set $object "rules" $rules }}
  {{- else if and (eq .kind "ClusterRoleBinding") (hasKey $narrowed $name) }}
    {{- $results = list }}
    {{- range get $narrowed $name | default list | uniq }}
      {{- $changes := dict "kind" "RoleBinding" "metadata" (dict "namespace" .) }}
      {{- $results = append $results (mergeOverwrite (deepCopy $object) $changes) }}
    {{- end }}
  {{- end }}
  {{- range $results }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
