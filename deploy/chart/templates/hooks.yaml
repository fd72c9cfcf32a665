{{- if include "planeguard.runsHooks" . }}
{{- $apply := list "helm-hook" "/etc/planeguard/object" }}
{{- $namespace := include "planeguard.object" (dict "root" . "kind" "Namespace") | fromJson }}
# This comes before the operator's pods, which on OpenShift would otherwise get the default node selector for good.
{{ include "planeguard.job" (dict "root" . "name" "planeguard-namespace" "events" "pre-install,pre-upgrade" "args" $apply "object" $namespace) }}
{{- if (.Values.planeGuard).spec }}
{{- $planeGuard := include "planeguard.planeGuard" . | fromJson }}
---
{{ include "planeguard.job" (dict "root" . "name" "planeguard-spec" "events" "post-install,post-upgrade,post-rollback" "args" $apply "object" $planeGuard) }}
{{- end }}
{{- $uninstall := list "helm-hook" "uninstall" "--keep-crds" "--keep-namespace" (print "--withdraw-addresses=" ((.Values.uninstall).withdrawAddresses | default false)) }}
---
# Helm would delete only the operator, and leave its budgets to block every drain.
{{ include "planeguard.job" (dict "root" . "name" "planeguard-uninstall" "events" "pre-delete" "args" $uninstall) }}
{{- end }}
