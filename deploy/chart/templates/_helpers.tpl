{{/*
planeguard.file gives the objects of a file as {"items": [...]}. make generate writes those files with planeguard
manifests, so that the chart has no second copy of any object.
*/}}
{{- define "planeguard.file" -}}
{{- $items := list -}}
{{- range splitList "\n---\n" (print "\n" (.root.Files.Get (print "files/" .name))) -}}
  {{- with fromYaml . -}}{{- $items = append $items . -}}{{- end -}}
{{- end -}}
{{- dict "items" $items | toJson -}}
{{- end -}}

{{/* planeguard.object gives the install's only object of a kind. */}}
{{- define "planeguard.object" -}}
{{- range (include "planeguard.file" (dict "root" .root "name" "planeguard.yaml") | fromJson).items -}}
  {{- if eq .kind $.kind -}}{{- toJson . -}}{{- end -}}
{{- end -}}
{{- end -}}

{{/*
planeguard.runsHooks gives "true" if Helm itself installs the chart. helm template, and so Argo CD, can look nothing up.
Whoever applies its output would run every hook at once, the uninstall too.
*/}}
{{- define "planeguard.runsHooks" -}}
{{- if kindIs "bool" .Values.hooks -}}
  {{- if .Values.hooks }}true{{ end -}}
{{- else if lookup "v1" "Namespace" "" "kube-system" -}}true{{- end -}}
{{- end -}}

{{/* planeguard.planeGuard gives the object. A rollback or a forgotten value must not take a pool's addresses down. */}}
{{- define "planeguard.planeGuard" -}}
{{- $metadata := dict "name" "cluster" "annotations" (dict "planeguard.dev/keep-unlisted-pools" "true") -}}
{{- dict "apiVersion" "planeguard.dev/v1alpha1" "kind" "PlaneGuard" "metadata" $metadata "spec" .Values.planeGuard.spec | toJson -}}
{{- end -}}

{{/* planeguard.amount gives a quantity, such as 500m or 3Gi, as a plain number. */}}
{{- define "planeguard.amount" -}}
{{- $units := dict "m" 1e-3 "k" 1e3 "M" 1e6 "G" 1e9 "T" 1e12 "Ki" 1024 "Mi" 1048576 "Gi" 1073741824 "Ti" 1099511627776 -}}
{{- $unit := regexFind "[A-Za-z]*$" (toString .) -}}
{{- mulf (trimSuffix $unit (toString .)) (get $units $unit | default 1) -}}
{{- end -}}

{{/* planeguard.deployment gives the operator's, with the values applied. */}}
{{- define "planeguard.deployment" -}}
{{- $deployment := include "planeguard.object" (dict "root" . "kind" "Deployment") | fromJson -}}
{{- $pod := $deployment.spec.template.spec -}}
{{- $container := first $pod.containers -}}
{{- $_ := set $container "image" (required "image is required, as in --set image=example.com/planeguard:v1" .Values.image) -}}
{{- /* A default limit that is below the request is raised to it. */ -}}
{{- range $name, $request := (.Values.resources).requests -}}
  {{- $limit := get $container.resources.limits $name -}}
  {{- if and $limit (gt (include "planeguard.amount" $request | float64) (include "planeguard.amount" $limit | float64)) -}}
    {{- $_ = set $container.resources.limits $name $request -}}
  {{- end -}}
{{- end -}}
{{- $_ = mergeOverwrite $container.resources (.Values.resources | default dict) -}}
{{- if .Values.anyNode -}}{{- $_ = unset $pod "affinity" -}}{{- end -}}
{{- $_ = set $pod "tolerations" (concat $pod.tolerations (.Values.tolerations | default list)) -}}
{{- range .Values.imagePullSecrets -}}
  {{- $_ = set $pod "imagePullSecrets" $.Values.imagePullSecrets -}}
  {{- $_ = set $container "args" (append ($container.args | default list) (print "--image-pull-secrets=" .name)) -}}
{{- end -}}
{{- toJson $deployment -}}
{{- end -}}

{{/*
planeguard.job is a hook that runs planeguard with these args, as the operator is run. An object, if given, becomes the
file /etc/planeguard/object. It goes through an annotation, where Kubernetes leaves $(NAME) as it is.
*/}}
{{- define "planeguard.job" -}}
{{- $pod := (include "planeguard.deployment" .root | fromJson).spec.template.spec -}}
{{- $operator := first $pod.containers -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        openshift.io/required-scc: restricted-v2
        planeguard.dev/object: {{ .object | default dict | toJson | quote }}
    spec:
      {{- pick $pod "imagePullSecrets" "securityContext" "tolerations" | toYaml | nindent 6 }}
      {{- /* The operator's nodes have the image. They are not required, since OpenShift's default node selector may apply. */}}
      {{- with $pod.affinity }}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference: {{ first .nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms | toJson }}
      {{- end }}
      serviceAccountName: planeguard-helm
      restartPolicy: Never
      containers:
      - {{- pick $operator "image" "imagePullPolicy" "resources" "securityContext" "terminationMessagePolicy" | toYaml | nindent 8 }}
        name: planeguard
        command: [/usr/bin/planeguard]
        args: {{ toJson .args }}
        volumeMounts:
        - {name: object, mountPath: /etc/planeguard, readOnly: true}
      volumes:
      - name: object
        downwardAPI:
          items:
          - path: object
            fieldRef: {fieldPath: "metadata.annotations['planeguard.dev/object']"}
{{- end -}}
