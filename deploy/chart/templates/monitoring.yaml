{{- $files := list }}
{{- if (.Values.monitoring).podMonitor }}
  {{- $files = append $files "pod-monitor.yaml" }}
{{- end }}
{{- if (.Values.monitoring).prometheusRule }}
  {{- $files = append $files "prometheus-rule.yaml" }}
{{- end }}
{{- range $files }}
  {{- range (include "planeguard.file" (dict "root" $ "name" .) | fromJson).items }}
    {{- if hasPrefix "monitoring.coreos.com/" .apiVersion }}
      {{- $_ := merge .metadata.labels ($.Values.monitoring.labels | default dict) }}
    {{- end }}
---
{{ toYaml . }}
  {{- end }}
{{- end }}
{{- if (.Values.monitoring).dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: planeguard-dashboard
  namespace: {{ .Release.Namespace }}
  labels:
    app.kubernetes.io/name: planeguard
    grafana_dashboard: "1"
data:
  planeguard.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
