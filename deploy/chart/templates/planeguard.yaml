{{- if and (.Values.planeGuard).spec (not (include "planeguard.runsHooks" .)) }}
{{- $planeGuard := include "planeguard.planeGuard" . | fromJson }}
{{- $_ := set $planeGuard.metadata.annotations "helm.sh/resource-policy" "keep" }}
{{- $_ = set $planeGuard.metadata.annotations "argocd.argoproj.io/sync-options" "SkipDryRunOnMissingResource=true" }}
{{ toYaml $planeGuard }}
{{- end }}
